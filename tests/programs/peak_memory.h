#pragma once

#include <fstream>
#include <string>

/// The most memory that this process has had.
inline long peak_kibibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  long kibibytes = 0;
  status >> kibibytes;
  return kibibytes;
}
