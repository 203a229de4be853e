#include "serving/serve_model.h"

#include <fmt/format.h>

#include "serving/http_server.h"
#include "serving/inference_service.h"
#include "serving/job_follower.h"
#include "train/model/model_file.h"

namespace shardwell::serving {

void serve_model(const ServingConfig& config) {
  CurrentModel current;
  ServerMetrics metrics;
  std::optional<JobFollower> follower;
  if (config.follows) {
    follower.emplace(config.model, config.threshold, current, metrics);
  } else {
    std::error_code ignored;
    const std::filesystem::path file = config.model / train::kModelFile;
    current.exchange(
        std::make_shared<const ServedModel>(train::open_model(config.model), config.threshold,
                                            time_of(exists(file, ignored) ? file : config.model)));
    ++metrics.loads;
  }
  InferenceService service(config.name, config.token, current, metrics);
  serve_http(config.listen, service, [&](const cluster::HostPort& bound) {
    fmt::print(stderr, "shardwell: the model \"{}\" is listening on http://{}{}\n", config.name,
               bound.text(),
               current.get() ? "" : ", and waits for a save in " + config.model.string());
  });
}

}  // namespace shardwell::serving
