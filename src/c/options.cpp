#include "c/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <map>
#include <span>

#include "c/boundary.h"

namespace shardwell::c {
namespace {

using Word = std::string_view;

template <class T>
void parse(Word word, T& value) requires std::is_arithmetic_v<T> {
  const auto [stop, error] = std::from_chars(word.begin(), word.end(), value);
  if (error == std::errc() && stop == word.end()) return;
  throw Error(ErrorCategory::usage, fmt::format("\"{}\" is not a {}number in its range", word,
                                                std::is_integral_v<T> ? "whole " : ""));
}

void parse(Word word, bool& value) {
  value = word == "true" || word == "1";
  if (!value && word != "false" && word != "0")
    throw Error(ErrorCategory::usage, fmt::format("\"{}\" is neither true nor false", word));
}

void parse(Word word, std::string& value) { value = word; }
void parse(Word word, Mode& value) { value = parse_mode(word); }
void parse(Word word, Role& value) { value = parse_role(word); }
void parse(Word word, Ps& value) { value = parse_ps(word); }
void parse(Word word, Transport& value) { value = parse_transport(word); }
void parse(Word word, Device& value) { value = parse_device(word); }
void parse(Word word, Storage& value) { value = parse_storage(word); }
void parse(Word word, Convention& value) {
  value = word == "keras" ? Convention::keras : Convention::pytorch;
  if (word != "keras" && word != "pytorch")
    throw Error(ErrorCategory::usage, fmt::format("\"{}\" is neither pytorch nor keras", word));
}
void parse(Word word, Compression& value) { value = parse_compression(word); }

template <class T>
void parse(Word word, std::optional<T>& value) {
  parse(word, value.emplace());
}

/// Hands out the values by name. The last of a name wins.
class Given {
 public:
  explicit Given(sw_options words) {
    for (; words != nullptr && words[0] != nullptr; words += 2) {
      if (words[1] == nullptr)
        throw Error(ErrorCategory::usage, fmt::format("the option {} has no value", words[0]));
      values_[words[0]] = words[1];
    }
  }

  template <class T>
  Given& read(Word name, T& field) try {
    known_.push_back(name);
    if (const auto given = values_.extract(name)) parse(given.mapped(), field);
    return *this;
  } catch (const Error& error) {
    throw Error(ErrorCategory::usage, fmt::format("the option {}: {}", name, error.what()));
  }

  /// Chooses the variant's alternative. `words` are theirs, in order.
  template <class Variant>
  void choose(Word name, std::initializer_list<Word> words, Variant& variant) {
    std::string word(std::data(words)[variant.index()]);
    read(name, word);
    const auto index = static_cast<std::size_t>(std::ranges::find(words, word) - words.begin());
    if (index == words.size()) {
      throw Error(ErrorCategory::usage, fmt::format("the option {}: \"{}\" is not one of: {}", name,
                                                    word, fmt::join(std::span(words), ", ")));
    }
    [&]<std::size_t... I>(std::index_sequence<I...> /*all*/) {
      ((I == index ? static_cast<void>(variant.template emplace<I>()) : void()), ...);
    }
    (std::make_index_sequence<std::variant_size_v<Variant>>());
  }

  void refuse_the_rest() const {
    if (values_.empty()) return;
    throw Error(ErrorCategory::usage, fmt::format("there is no option {} here. Choose from: {}",
                                                  values_.begin()->first, fmt::join(known_, ", ")));
  }

 private:
  std::map<Word, Word> values_;
  std::vector<Word> known_;
};

/// Reads whichever of these fields a rule has, by the field's own name.
template <class Rule>
void read_fields(Given& given, Rule& rule) {
#define SHARDWELL_FIELD(name) \
  if constexpr (requires { rule.name; }) given.read(#name, rule.name)
  SHARDWELL_FIELD(lr);
  SHARDWELL_FIELD(weight_decay);
  SHARDWELL_FIELD(momentum);
  SHARDWELL_FIELD(dampening);
  SHARDWELL_FIELD(nesterov);
  SHARDWELL_FIELD(beta1);
  SHARDWELL_FIELD(beta2);
  SHARDWELL_FIELD(eps);
  SHARDWELL_FIELD(lr_decay);
  SHARDWELL_FIELD(initial_accumulator);
  SHARDWELL_FIELD(alpha);
  SHARDWELL_FIELD(centered);
  SHARDWELL_FIELD(beta);
  SHARDWELL_FIELD(l1);
  SHARDWELL_FIELD(l2);
  SHARDWELL_FIELD(value);
  SHARDWELL_FIELD(low);
  SHARDWELL_FIELD(high);
  SHARDWELL_FIELD(mean);
  SHARDWELL_FIELD(stddev);
  SHARDWELL_FIELD(gain);
  SHARDWELL_FIELD(every);
  SHARDWELL_FIELD(factor);
  SHARDWELL_FIELD(steps);
  SHARDWELL_FIELD(floor);
#undef SHARDWELL_FIELD
}

template <class VariableOptions>
void read_variable(Given& given, VariableOptions& options) {
  const auto read_rule = [&](auto& rule) { read_fields(given, rule); };
  given.choose("init", {"constant", "uniform", "normal", "glorot", "he"}, options.init);
  std::visit(read_rule, options.init);
  given.choose(
      "optimizer",
      {"none", "sgd", "momentum", "adam", "adamw", "adagrad", "rmsprop", "ftrl", "rowwise-adagrad"},
      options.optimizer);
  std::visit(read_rule, options.optimizer);
  given.choose("decay", {"none", "step", "cosine"}, options.schedule.decay);
  std::visit(read_rule, options.schedule.decay);
  given.read("warmup_steps", options.schedule.warmup_steps)
      .read("clip_value", options.clip_value)
      .read("convention", options.convention);
}

}  // namespace

Options job_options(sw_options given) {
  Options options;
  Given(given)
      .read("mode", options.mode)
      .read("staleness", options.staleness)
      .read("ps", options.ps)
      .read("role", options.role)
      .read("transport", options.transport)
      .read("device", options.device)
      .read("seed", options.seed)
      .read("clip_norm", options.clip_norm)
      .read("max_rejections", options.max_rejections)
      .read("buffer_bytes", options.buffer_bytes)
      .read("window_bytes", options.window_bytes)
      .read("memory_limit", options.memory_limit)
      .read("out", options.out)
      .read("checkpoint_every_steps", options.checkpoints.every_steps)
      .read("checkpoint_every_seconds", options.checkpoints.every_seconds)
      .read("keep_checkpoints", options.checkpoints.keep)
      .read("manual_checkpoints", options.checkpoints.manual)
      .read("checkpoint_on_signals", options.checkpoints.on_signals)
      .read("init_from", options.init_from)
      .read("timeout", options.timeout)
      .read("connect", options.connect)
      .read("job", options.job)
      .read("secret_file", options.secret_file)
      .read("compression", options.compression)
      .read("evaluators", options.evaluators)
      .read("trace", options.trace)
      .refuse_the_rest();
  return options;
}

TensorOptions tensor_options(sw_options given) {
  TensorOptions options;
  Given values(given);
  read_variable(values, options);
  values.refuse_the_rest();
  return options;
}

TableOptions table_options(sw_options given) {
  TableOptions options;
  Given values(given);
  read_variable(values, options);
  values.read("admit_after", options.admit_after)
      .read("evict_after", options.evict_after)
      .read("evict_when_full", options.evict_when_full)
      .read("storage", options.storage)
      .read("initial_rows", options.initial_rows)
      .refuse_the_rest();
  return options;
}

QueueOptions queue_options(sw_options given) {
  QueueOptions options;
  Given(given)
      .read("capacity", options.capacity)
      .read("overwrite", options.overwrite)
      .refuse_the_rest();
  return options;
}

Pin pin_options(sw_options given) {
  Pin pin;
  Given(given).read("worker", pin.worker).read("tag", pin.tag).refuse_the_rest();
  return pin;
}

}  // namespace shardwell::c
