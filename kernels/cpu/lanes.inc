// Highway's vectors, as rules.inc wants them. Included once per instruction set.

namespace hn = hwy::HWY_NAMESPACE;

#undef SHARDWELL_RULE
#define SHARDWELL_RULE HWY_INLINE

template <class V>
HWY_INLINE V splat(float value) {
  return hn::Set(hn::DFromV<V>{}, value);
}

template <class Mask, class V>
HWY_INLINE V choose(Mask condition, V yes, V no) {
  return hn::IfThenElse(condition, yes, no);
}

template <class V>
HWY_INLINE V square_root(V value) {
  return hn::Sqrt(value);
}

template <class V>
HWY_INLINE V magnitude(V value) {
  return hn::Abs(value);
}

template <class V>
HWY_INLINE V copy_sign(V value, V sign) {
  return hn::CopySign(value, sign);
}

/// Calls `body(tag, index)` for vectors that cover [first, first + count), narrower ones at the
/// end.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, Body body, std::size_t first = 0) {
  const hn::ScalableTag<float> wide;
  const hn::CappedTag<float, 4> narrow;
  const hn::CappedTag<float, 1> single;
  std::size_t i = 0;
  for (; i + hn::Lanes(wide) <= count; i += hn::Lanes(wide)) body(wide, first + i);
  for (; i + hn::Lanes(narrow) <= count; i += hn::Lanes(narrow)) body(narrow, first + i);
  for (; i < count; ++i) body(single, first + i);
}
