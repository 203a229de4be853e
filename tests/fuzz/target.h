#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wire/archive.h"

namespace shardwell::fuzz {

/// A parser, with what a program goes on to do with its result.
struct Target {
  std::string_view name;
  /// May refuse the input with an `Error` that blames it. Anything else is a fault.
  void (*feed)(std::string_view input);
  /// Inputs that it takes.
  std::vector<std::string> (*seeds)();
};

extern const Target kWire, kServer, kCheckpoint, kRecords, kModel, kCsv, kJson, kLibsvm, kIdx,
    kHosts, kTfConfig, kRequest;

inline const std::vector<const Target*> kTargets{&kWire,  &kServer, &kCheckpoint, &kRecords,
                                                 &kModel, &kCsv,    &kJson,       &kLibsvm,
                                                 &kIdx,   &kHosts,  &kTfConfig,   &kRequest};

/// False if the target has refused the input. Throws for a fault.
bool takes(const Target& target, std::string_view input);

/// Throws what `takes` counts as a fault.
void expect(bool holds, const char* what);

/// Parts of one input, such as the files of a folder. Those that are missing are empty.
[[nodiscard]] std::vector<std::string> parts_of(std::string_view input, std::size_t count);
[[nodiscard]] std::string joined(const std::vector<std::string>& parts);

/// Writes a file into a folder that goes when the process exits.
std::filesystem::path scratch_file(const std::filesystem::path& name, std::string_view content);
/// A file under tests/samples.
[[nodiscard]] std::string sample(const std::filesystem::path& name);

[[nodiscard]] wire::Bytes as_bytes(std::string_view text);
[[nodiscard]] std::string as_text(std::span<const std::byte> bytes);

}  // namespace shardwell::fuzz
