#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cluster/address.h"

namespace shardwell::serving {

/// What `shardwell predict --listen` was asked for.
struct ServingConfig {
  std::filesystem::path model;
  bool follows = false;  ///< Then `model` is a job's folder.
  std::optional<double> threshold;
  cluster::HostPort listen;
  std::string name;
  std::optional<std::string> token;
};

/// Answers requests until SIGTERM or SIGINT.
void serve_model(const ServingConfig& config);

}  // namespace shardwell::serving
