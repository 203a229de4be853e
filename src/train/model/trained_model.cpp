#include "train/model/trained_model.h"

#include "shardwell/error.h"
#include "train/model/checkpoint_model.h"
#include "train/model/model_file.h"

namespace shardwell::train {

std::unique_ptr<TrainedModel> open_model(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) return std::make_unique<StoredModel>(path);
  if (exists(path / "manifest", ignored))
    return std::make_unique<CheckpointModel>(CheckpointReader(path));
  if (!exists(path / kModelFile, ignored) && exists(path / "checkpoints", ignored)) {
    throw Error(ErrorCategory::input,
                path.string() + " has no " + kModelFile +
                    ". Name one of its checkpoints, or add --listen and --follow");
  }
  return std::make_unique<StoredModel>(path / kModelFile);
}

}  // namespace shardwell::train
