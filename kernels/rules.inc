// Each optimizer's arithmetic, written once for every processor.
//
// A back end includes this file inside a namespace of its own, once per instruction set. It first
// defines SHARDWELL_RULE, the qualifiers of these functions, and for its value type V (a float or
// a vector of floats): + - * /, comparisons, splat<V>, choose, square_root, magnitude, copy_sign.
//
// Every operation here is correctly rounded in IEEE 754 and none may be contracted into a fused
// multiply-add. That is why all processors give the same bits.
//
// `g` is the averaged gradient, `w` the weight, and `s` the rule's slots of state.

template <class V>
SHARDWELL_RULE void update(const AssignRule& /*rule*/, V g, V& w, V* /*s*/) {
  w = g;
}

template <class V>
SHARDWELL_RULE void update(const AddRule& /*rule*/, V g, V& w, V* /*s*/) {
  w = w + g;
}

template <class V>
SHARDWELL_RULE void update(const SgdRule& rule, V g, V& w, V* /*s*/) {
  g = g + splat<V>(rule.weight_decay) * w;
  w = w - splat<V>(rule.lr) * g;
}

template <class V>
SHARDWELL_RULE void update(const MomentumRule& rule, V g, V& w, V* s) {
  V& velocity = s[0];
  g = splat<V>(rule.intake) * (g + splat<V>(rule.weight_decay) * w);
  velocity = splat<V>(rule.momentum) * velocity + g;
  const V direction = rule.nesterov ? g + splat<V>(rule.momentum) * velocity : velocity;
  w = splat<V>(rule.shrink) * w - splat<V>(rule.lr) * direction;
}

template <class V>
SHARDWELL_RULE void update(const AdamRule& rule, V g, V& w, V* s) {
  V& mean = s[0];
  V& square = s[1];
  g = g + splat<V>(rule.weight_decay) * w;
  mean = mean + splat<V>(rule.intake1) * (g - mean);
  square = splat<V>(rule.beta2) * square + splat<V>(rule.intake2) * (g * g);
  const V scale = square_root(square) * splat<V>(rule.unbias) + splat<V>(rule.eps);
  w = splat<V>(rule.shrink) * w - splat<V>(rule.step_size) * (mean / scale);
}

template <class V>
SHARDWELL_RULE void update(const AdagradRule& rule, V g, V& w, V* s) {
  V& squares = s[0];
  g = g + splat<V>(rule.weight_decay) * w;
  squares = squares + g * g;
  const V scale = square_root(squares + splat<V>(rule.eps_in_root)) + splat<V>(rule.eps);
  w = splat<V>(rule.shrink) * w - splat<V>(rule.lr) * (g / scale);
}

template <class V, int Slots>
SHARDWELL_RULE void update(const RmsPropRule<Slots>& rule, V g, V& w, V* s) {
  V& square = s[0];
  g = g + splat<V>(rule.weight_decay) * w;
  square = splat<V>(rule.alpha) * square + splat<V>(rule.intake) * (g * g);
  V variance = square;
  if constexpr (Slots > 2) {
    V& mean = s[2];
    mean = mean + splat<V>(rule.intake) * (g - mean);
    variance = square - mean * mean;
  }
  V direction = g / (square_root(variance + splat<V>(rule.eps_in_root)) + splat<V>(rule.eps));
  if constexpr (Slots > 1) {
    V& velocity = s[1];
    velocity = splat<V>(rule.momentum) * velocity + splat<V>(rule.gain) * direction;
    direction = velocity;
  }
  w = splat<V>(rule.shrink) * w - splat<V>(rule.lr) * direction;
}

// In the paper a weight is a function of z and n. Where the weight is not zero we invert that
// function in place of trusting z. With a constant rate nothing changes, but initial values,
// assigned values and a new rate then carry on from the weight, where they would otherwise lose it.
template <class V>
SHARDWELL_RULE void update(const FtrlRule& rule, V g, V& w, V* s) {
  V& n = s[0];
  V& z = s[1];
  const V zero = splat<V>(0.0F);
  const V l1 = splat<V>(rule.l1);
  const V inverse_lr = splat<V>(rule.inverse_lr);
  n = n + g * g;
  const V curvature = (splat<V>(rule.beta) + square_root(n)) * inverse_lr + splat<V>(rule.l2);
  z = g + choose(w == zero, z, zero - (w * curvature + copy_sign(l1, w)));
  w = choose(magnitude(z) > l1, (copy_sign(l1, z) - z) / curvature, zero);
}

template <class V>
SHARDWELL_RULE auto is_finite(V value) {
  return value * splat<V>(0.0F) == splat<V>(0.0F);
}

// Row-wise Adagrad is SGD at a rate of the row's own. `rowwise_rate` takes the row's mean of
// `rowwise_square`.
template <class V>
SHARDWELL_RULE V rowwise_square(const AdagradRule& rule, V g, V w) {
  g = g + splat<V>(rule.weight_decay) * w;
  return g * g;
}

template <class V>
SHARDWELL_RULE V rowwise_rate(const AdagradRule& rule, V mean_square, V& squares) {
  const V total = squares + mean_square;
  const auto finite = is_finite(total);
  squares = choose(finite, total, squares);
  return splat<V>(rule.lr) / (square_root(total) + splat<V>(rule.eps));
}

template <class V>
SHARDWELL_RULE V bounded(float scale, float limit, V g) {
  g = g * splat<V>(scale);
  return choose(magnitude(g) > splat<V>(limit), copy_sign(splat<V>(limit), g), g);
}

/// Scales and clamps the gradient, then updates. Where a result is not finite, the weight and its
/// state stay as they were.
template <class Rule, class V>
SHARDWELL_RULE void guarded_update(const Rule& rule, float scale, float limit, V g, V& w, V* s) {
  V new_w = w;
  V new_s[kMaxSlots];  // NOLINT(*-avoid-c-arrays): std::array is not for devices or vectors.
  for (int i = 0; i < Rule::kSlots; ++i) new_s[i] = s[i];
  update(rule, bounded(scale, limit, g), new_w, new_s);

  V total = new_w;  // Infinity and NaN survive any sum.
  for (int i = 0; i < Rule::kSlots; ++i) total = total + new_s[i];
  const auto finite = is_finite(total);
  w = choose(finite, new_w, w);
  for (int i = 0; i < Rule::kSlots; ++i) s[i] = choose(finite, new_s[i], s[i]);
}
