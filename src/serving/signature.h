#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "data/features/feature_encoding.h"
#include "data/formats/table_reader.h"
#include "serving/infer_request.h"

namespace shardwell::serving {

/// A model's inputs and outputs as the protocol shows them, and the way from inputs to rows.
class Signature {
 public:
  struct Tensor {
    std::string name;
    const char* datatype = "FP64";
    std::size_t width = 1;  ///< The elements of a row.
  };

  /// The encoding outlives it.
  explicit Signature(const data::FeatureEncoding& encoding);

  [[nodiscard]] const std::vector<Tensor>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Tensor>& outputs() const { return outputs_; }

  /// Parses each row as `predict` would from a file. Throws a `Refusal` for inputs that do not fit,
  /// and for a `BadRow` from the parser or from `visit`.
  void for_each_row(const InferRequest& request,
                    const std::function<void(const data::Row&)>& visit) const;

 private:
  void describe_columns();
  /// In the order of `inputs_`.
  [[nodiscard]] std::vector<const InputTensor*> match(const InferRequest& request) const;

  const data::Schema& schema_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  data::TableLayout layout_;  // Of the inputs' cells, side by side. LIBSVM has none.
};

}  // namespace shardwell::serving
