#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Parses the body of an inference request of the Open Inference Protocol.

namespace shardwell::serving {

/// An input, as cells such as a file would have. A missing value is an empty cell.
class InputTensor {
 public:
  std::size_t rows = 0;  ///< The first extent of its shape.

  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  [[nodiscard]] std::string_view cell(std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(text_).substr(begin, ends_[index] - begin);
  }
  void add(std::string_view cell) { ends_.push_back((text_ += cell).size()); }

 private:
  std::string text_;
  std::vector<std::size_t> ends_;
};

struct InferRequest {
  static constexpr std::size_t kMostRows = 65536;

  std::optional<std::string> id;
  std::map<std::string, InputTensor, std::less<>> inputs;
  std::vector<std::string> outputs;  ///< Empty for all.
};

/// `json_length`, unless it is empty, says where the JSON ends and the inputs in binary begin, as
/// Triton's and KServe's clients send them. Throws a `Refusal`.
[[nodiscard]] InferRequest parse_infer_request(std::string_view body, std::string_view json_length);

}  // namespace shardwell::serving
