#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/features/feature_encoding.h"

// The layers and tables of the built-in models.

namespace shardwell::train {

enum class ModelKind : std::uint8_t { linear, mlp, wide_deep };

/// In the order of the enumeration.
inline const std::vector<std::string_view> kModelNames{"linear", "mlp", "wide-deep"};

inline constexpr const char* kWideTable = "wide";
inline constexpr const char* kEmbeddingTable = "embedding";

/// The shape of a model. Its outputs are the sum of a wide part, which is linear in the dense
/// inputs and has a table of weights for the ids, and a deep part: an MLP on the dense inputs and
/// the ids' embeddings. `linear` has only the first, and `mlp` only the second.
struct Architecture {
  struct LayerShape {
    std::string name;
    std::size_t inputs = 0;  ///< May be 0 in the wide part.
    std::size_t outputs = 0;
  };

  Architecture(ModelKind model, const data::FeatureEncoding& encoding,
               std::vector<std::size_t> hidden_widths, std::size_t embedding_width)
      : kind(model),
        inputs(encoding.width()),
        fields(encoding.fields()),
        outputs(encoding.target.outputs()),
        embedding_dim(embedding_width),
        hidden(std::move(hidden_widths)) {}

  [[nodiscard]] std::string_view name() const {
    return kModelNames[static_cast<std::size_t>(kind)];
  }
  [[nodiscard]] bool is_wide() const { return kind != ModelKind::mlp; }
  [[nodiscard]] bool is_deep() const { return kind != ModelKind::linear; }
  [[nodiscard]] bool has_wide_table() const { return is_wide() && fields > 0; }
  [[nodiscard]] bool has_embeddings() const { return is_deep() && fields > 0; }

  /// The flags that ask for this shape, without any that make no difference to it.
  [[nodiscard]] std::string flags() const {
    std::string text = "--model " + std::string(name());
    for (std::size_t i = 0; is_deep() && i < hidden.size(); ++i)
      text += (i == 0 ? " --hidden " : ",") + std::to_string(hidden[i]);
    return has_embeddings() ? text + " --embedding-dim " + std::to_string(embedding_dim) : text;
  }

  /// The deep part's layers, and then the wide part's.
  [[nodiscard]] std::vector<LayerShape> layers() const {
    std::vector<LayerShape> all;
    for (std::size_t i = 0; is_deep() && i <= hidden.size(); ++i) {
      all.push_back({"fc" + std::to_string(i + 1),
                     i == 0 ? inputs + fields * embedding_dim : hidden[i - 1],
                     i < hidden.size() ? hidden[i] : outputs});
    }
    if (is_wide()) all.push_back({"linear", inputs, outputs});
    return all;
  }

  ModelKind kind;
  std::size_t inputs;
  std::size_t fields;
  std::size_t outputs;
  std::size_t embedding_dim;
  std::vector<std::size_t> hidden;
};

}  // namespace shardwell::train
