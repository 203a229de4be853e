#include "transport/socket/event_loop.h"

#include <fmt/format.h>

#include <asio/connect.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <bit>
#include <deque>
#include <map>
#include <ranges>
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
    await_events();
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
    const auto session =
        std::make_shared<SocketSession>(watch_, tls_.get(), TlsEngine::Side::client);
    asio::post(io_, [this, session, host, port] { resolve(session, host, port); });
    return Connection(session);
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

  using Session = std::shared_ptr<SocketSession>;

  struct Caller {
    Session session;
    std::string address;
  };

  void resolve(const Session& session, const std::string& host, std::uint16_t port) {
    sessions_.emplace(session.get(), session);
    const auto resolver = std::make_shared<tcp::resolver>(io_);
    resolver->async_resolve(
        host, std::to_string(port), tcp::resolver::numeric_service,
        [this, session, resolver](const asio::error_code& error, const auto& endpoints) {
          error ? session->close({ErrorCategory::peer_lost, error.message()})
                : connect(session, endpoints);
        });
  }

  void connect(const Session& session, const tcp::resolver::results_type& endpoints) {
    asio::async_connect(dialing_.emplace(session, io_).first->second, endpoints,
                        [this, session](const asio::error_code& error, const auto& /*endpoint*/) {
                          auto dialed = dialing_.extract(session);
                          error ? session->close({ErrorCategory::peer_lost, error.message()})
                                : hand_over(dialed.mapped(), *session);
                        });
  }

  static void hand_over(tcp::socket& socket, SocketSession& session) {
    asio::error_code ignored;
    static_cast<void>(socket.set_option(tcp::no_delay(true), ignored));
    session.open(store::FileDescriptor(socket.release(ignored)));
  }

  void accept_next() {
    acceptor_.async_accept([this](const asio::error_code& error, tcp::socket socket) {
      is_short_of_files_ = error && acceptor_.is_open();
      if (error) return;
      greet(socket);
      accept_next();
    });
  }

  // The oldest unauthenticated connection is closed, so that idle ones cannot lock workers out.
  void greet(tcp::socket& socket) {
    std::erase_if(unauthenticated_, [](const Caller& each) { return each.session->is_closed(); });
    if (unauthenticated_.size() == kMostHandshakes) {
      unauthenticated_.front().session->close(
          {ErrorCategory::peer_lost, "too many connect at once"});
      unauthenticated_.pop_front();
    }
    const auto session =
        std::make_shared<SocketSession>(watch_, tls_.get(), TlsEngine::Side::server);
    sessions_.emplace(session.get(), session);
    asio::error_code ignored;
    unauthenticated_.push_back({session, socket.remote_endpoint(ignored).address().to_string()});
    hand_over(socket, *session);
  }

  void await_events() {
    events_.async_wait(asio::posix::descriptor_base::wait_read,
                       [this](const asio::error_code& error) {
                         if (error) return;
                         for (const auto& event : watch_->take_events()) resume(event);
                         await_events();
                       });
  }

  void resume(SocketWatch::Event event) {
    const auto found = sessions_.find(event.owner);
    if (found == sessions_.end()) return;
    const std::optional<bool> has_secret = found->second->resume(event.is_readable);
    if (!has_secret) return;
    const auto caller = std::ranges::find(unauthenticated_, found->second, &Caller::session);
    if (caller == unauthenticated_.end()) return;  // We have dialed.
    if (*has_secret) {
      accept_(Connection(caller->session));
    } else if (std::has_single_bit(++refused_)) {  // Log at powers of two.
      print_line(fmt::format("refused a connection from {} that lacks the secret ({} so far)",
                             caller->address, refused_));
    }
    unauthenticated_.erase(caller);
  }

  void tick() {
    std::erase_if(sessions_, [](const auto& each) { return each.second->is_closed(); });
    for (const Session& session : sessions_ | std::views::values) session->tick(kTick);
    for (auto& [session, socket] : dialing_) {
      asio::error_code ignored;
      if (session->is_closed()) static_cast<void>(socket.close(ignored));
    }
    if (std::exchange(is_short_of_files_, false)) accept_next();
    timer_.expires_after(kTick);
    timer_.async_wait([this](const asio::error_code& error) {
      if (!error) tick();
    });
  }

  void stop_when_sent(int looks) {
    if (looks == 0 ||
        std::ranges::all_of(sessions_ | std::views::values, &SocketSession::has_sent_all))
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
  std::shared_ptr<const SocketWatch> watch_ = std::make_shared<SocketWatch>();
  asio::posix::stream_descriptor events_{
      io_, fcntl(watch_->descriptor(), F_DUPFD_CLOEXEC, 0)};  // NOLINT(*-vararg)
  std::map<const void*, Session> sessions_;
  std::map<Session, tcp::socket> dialing_;
  std::deque<Caller> unauthenticated_;
  std::uint64_t refused_ = 0;
  bool is_short_of_files_ = false;
  std::jthread thread_;
};

EventLoop::EventLoop(std::string_view secret) : impl_(std::make_unique<Impl>(secret)) {}

EventLoop::~EventLoop() { impl_->stop(); }

Connection EventLoop::dial(const std::string& host, std::uint16_t port) {
  return impl_->dial(host, port);
}

std::uint16_t EventLoop::listen(const std::string& host, std::uint16_t port,
                                std::function<void(Connection)> accept) try {
  return impl_->listen(host, port, std::move(accept));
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
