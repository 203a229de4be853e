#pragma once

#include <cstddef>
#include <span>

#include "wire/collective_messages.h"

namespace shardwell::server {

/// Combines `next` into `total`, element by element. Both have one size, and need no alignment.
void reduce_into(std::span<std::byte> total, std::span<const std::byte> next,
                 const wire::Collective& collective);

}  // namespace shardwell::server
