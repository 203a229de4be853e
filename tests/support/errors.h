#pragma once

#include <gmock/gmock.h>

#include <string>

#include "shardwell/error.h"

namespace shardwell::test {

/// Matches a callable that throws an `Error` of this category whose message has all these parts.
template <class... Parts>
auto Fails(ErrorCategory category, const Parts&... parts) {  // NOLINT(*-identifier-naming)
  using ::testing::AllOf;
  return ::testing::Throws<Error>(AllOf(
      ::testing::Property(&Error::category, category),
      ::testing::Property(&Error::what, AllOf(::testing::_, ::testing::HasSubstr(parts)...))));
}

}  // namespace shardwell::test
