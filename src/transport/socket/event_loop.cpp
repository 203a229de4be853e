#include "transport/socket/event_loop.h"

#include <fmt/format.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <bit>
#include <deque>
#include <list>
#include <thread>

#include "transport/endpoint.h"
#include "transport/socket/socket_session.h"
#include "transport/socket/tls.h"

// NOLINTBEGIN(misc-no-recursion): a handler starts the next operation and returns.

namespace shardwell::transport {

using asio::ip::tcp;

class EventLoop::Impl {
 public:
  explicit Impl(std::string_view secret) : key_(secret) {
    key_.secure(tls_.get());
    tick();
    thread_ = std::jthread([this] { io_.run(); });
  }

  void stop() {
    constexpr int kMostLooks = 500;
    asio::post(io_, [this] {
      asio::error_code ignored;
      static_cast<void>(acceptor_.close(ignored));
      stop_when_sent(kMostLooks);
    });
    thread_.join();
  }

  Connection dial(const std::string& host, std::uint16_t port) {
    const auto session = SocketSession::make(tcp::socket(io_), tls_.get(), TlsEngine::Side::client);
    asio::post(io_,
               [this, session, host, port] { sessions_.emplace_back(session)->dial(host, port); });
    return Connection(session->box());
  }

  std::uint16_t listen(const std::string& host, std::uint16_t port,
                       std::function<void(Connection)> accept) {
    const tcp::endpoint endpoint =
        *tcp::resolver(io_)
             .resolve(host, std::to_string(port), tcp::resolver::numeric_service)
             .begin();
    acceptor_ = tcp::acceptor(io_, endpoint);
    accept_ = std::move(accept);
    const std::uint16_t bound = acceptor_.local_endpoint().port();
    asio::post(io_, [this] { accept_next(); });
    return bound;
  }

 private:
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr std::size_t kMostHandshakes = 256;

  void accept_next() {
    acceptor_.async_accept([this](const asio::error_code& error, tcp::socket socket) {
      is_short_of_files_ = error && acceptor_.is_open();
      if (error) return;
      greet(std::move(socket));
      accept_next();
    });
  }

  // The oldest unauthenticated connection is closed, so that idle ones cannot lock workers out.
  void greet(tcp::socket socket) {
    asio::error_code ignored;
    const std::string from = socket.remote_endpoint(ignored).address().to_string();
    std::erase_if(unauthenticated_,
                  [](const auto& session) { return session->is_secure() || session->is_closed(); });
    if (unauthenticated_.size() == kMostHandshakes) {
      unauthenticated_.front()->close({ErrorCategory::peer_lost, "too many connect at once"});
      unauthenticated_.pop_front();
    }
    const auto session = unauthenticated_.emplace_back(sessions_.emplace_back(
        SocketSession::make(std::move(socket), tls_.get(), TlsEngine::Side::server)));
    session->answer([this, from, box = session->box()](bool has_secret) {
      if (has_secret) return accept_(Connection(box));
      if (std::has_single_bit(++refused_)) {  // Log at powers of two.
        print_line(fmt::format("refused a connection from {} that lacks the secret ({} so far)",
                               from, refused_));
      }
    });
  }

  void tick() {
    std::erase_if(sessions_, [](const auto& session) { return session->is_closed(); });
    for (const auto& session : sessions_) session->tick(kTick);
    if (std::exchange(is_short_of_files_, false)) accept_next();
    timer_.expires_after(kTick);
    timer_.async_wait([this](const asio::error_code& error) {
      if (!error) tick();
    });
  }

  void stop_when_sent(int looks) {
    if (looks == 0 || std::ranges::all_of(sessions_, &SocketSession::has_sent_all))
      return io_.stop();
    last_timer_.expires_after(std::chrono::milliseconds(2));
    last_timer_.async_wait(
        [this, looks](const asio::error_code& /*never*/) { stop_when_sent(looks - 1); });
  }

  TlsPresharedKey key_;
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls_{SSL_CTX_new(TLS_method()), SSL_CTX_free};
  asio::io_context io_;
  asio::steady_timer timer_{io_};
  asio::steady_timer last_timer_{io_};
  tcp::acceptor acceptor_{io_};
  std::function<void(Connection)> accept_;
  std::list<std::shared_ptr<SocketSession>> sessions_;
  std::deque<std::shared_ptr<SocketSession>> unauthenticated_;
  std::uint64_t refused_ = 0;
  bool is_short_of_files_ = false;
  std::jthread thread_;
};

EventLoop::EventLoop(std::string_view secret) : lines_(std::make_unique<Impl>(secret)) {}

EventLoop::~EventLoop() { lines_->stop(); }

Connection EventLoop::dial(const std::string& host, std::uint16_t port) {
  return lines_->dial(host, port);
}

std::uint16_t EventLoop::listen(const std::string& host, std::uint16_t port,
                                std::function<void(Connection)> accept) try {
  return lines_->listen(host, port, std::move(accept));
} catch (const std::system_error& error) {
  throw Error(ErrorCategory::usage, fmt::format("cannot listen on port {} of {}: {}", port, host,
                                                error.code().message()));
}

bool is_reachable_here(const std::string& host) {
  asio::io_context io;
  asio::error_code error;
  const auto found = tcp::resolver(io).resolve(host, "0", tcp::resolver::numeric_service, error);
  return !error && !found.begin()->endpoint().address().is_loopback() && is_local(host);
}

bool is_local(const std::string& host) {
  asio::io_context io;
  asio::error_code error;
  for (const auto& entry :
       tcp::resolver(io).resolve(host, "0", tcp::resolver::numeric_service, error)) {
    tcp::socket probe(io);
    if (!probe.open(entry.endpoint().protocol(), error) && !probe.bind(entry.endpoint(), error))
      return true;
  }
  return false;
}

}  // namespace shardwell::transport

// NOLINTEND(misc-no-recursion)
