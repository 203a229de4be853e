#pragma once

#include <functional>

#include "cluster/address.h"
#include "serving/http.h"

namespace shardwell::serving {

/// Answers HTTP/1.1 until SIGTERM or SIGINT, and then finishes the requests that have begun.
///
/// One thread moves all bytes without blocking, and answers small requests itself. Large ones go to
/// a pool, so that they hold up no other. docs/limits.md states the limits.
void serve_http(const cluster::HostPort& address, Handler& handler,
                const std::function<void(const cluster::HostPort& bound)>& on_listening);

}  // namespace shardwell::serving
