#include "serving/http_server.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <csignal>
#include <list>
#include <optional>
#include <thread>

#include "shardwell/error.h"

namespace shardwell::serving {
namespace {

namespace net = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = net::ip::tcp;

constexpr std::uint32_t kMostHeaderBytes = 16U << 10U;
constexpr std::size_t kSmallBodyBytes = 16U << 10U;
constexpr std::size_t kMostBodyBytes = 8U << 20U;
constexpr std::size_t kMostBytesOfAllBodies = 256U << 20U;
constexpr std::size_t kMostConnections = 1024;
constexpr auto kTimeForHeader = 75s;  // With the wait for it: longer than proxies keep idle ones.
constexpr auto kTimeForBody = 30s;    // In either direction.
constexpr auto kTimeToLinger = 2s;
constexpr auto kTimeToDrain = 5s;

class Connection;

/// What all connections share. Only the network's thread uses it.
struct Shared {
  Handler& handler;
  std::list<Connection*> connections{};  // The one that was served longest ago comes first.
  std::size_t body_bytes = 0;
  bool is_draining = false;
};

// NOLINTBEGIN(misc-no-recursion): each call only starts an operation, whose end makes the next.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, Shared& shared, net::thread_pool& pool)
      : shared_(shared),
        pool_(pool),
        socket_(std::move(socket)),
        place_(shared.connections.insert(shared.connections.end(), this)) {
    buffer_.reserve(kSmallBodyBytes);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    close();
    hold_bytes(0);
  }

  void read_header() {
    hold_bytes(0);
    parser_.emplace();
    parser_->header_limit(kMostHeaderBytes);
    parser_->body_limit(~std::uint64_t{0});  // `read_body` has the limit, with a message.
    deadline_ = Clock::now() + kTimeForHeader;
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::admit));
  }

  [[nodiscard]] bool is_idle() const {
    ErrorCode ignored;
    return !parser_->got_some() && socket_.available(ignored) == 0;
  }
  [[nodiscard]] bool is_overdue(Clock::time_point now) const { return now > deadline_; }
  [[nodiscard]] bool waits_for_peer() const { return deadline_ != Clock::time_point::max(); }

  void close() {
    if (!socket_.is_open()) return;
    ErrorCode ignored;
    static_cast<void>(socket_.close(ignored));
    shared_.connections.erase(place_);
  }

 private:
  /// Goes on with `next` when an operation has succeeded.
  struct Continuation {
    std::shared_ptr<Connection> self;
    void (Connection::*next)();

    void operator()(const ErrorCode& error, std::size_t /*bytes*/) const {
      if (!self->socket_.is_open()) return;
      try {
        error ? self->fail(error) : (*self.*next)();
      } catch (const Refusal& refusal) {
        self->began_ = Clock::now();
        self->send(self->shared_.handler.explain(refusal), false);
      }
    }
  };

  [[nodiscard]] Continuation then(void (Connection::*next)()) { return {shared_from_this(), next}; }

  void fail(const ErrorCode& error) {
    if (error == http::error::header_limit)
      throw Refusal(Status::header_too_large, "the header is larger than 16 KiB");
    if (error.category() == ErrorCode(http::error::bad_method).category() &&
        error != http::error::end_of_stream && error != http::error::partial_message)
      throw Refusal(Status::bad_request, "this is not HTTP/1.1: " + error.message());
    close();
  }

  [[nodiscard]] Request request() const {
    const auto& message = parser_->get();
    return {message.method_string(),
            message.target(),
            message[http::field::authorization],
            message[http::field::content_encoding],
            message["Inference-Header-Content-Length"],
            message.body()};
  }

  static void check_size(std::uint64_t bytes) {
    if (bytes > kMostBodyBytes)
      throw Refusal(Status::too_large, "the body is larger than 8 MiB. Send fewer rows at a time");
  }

  void admit() {
    static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    shared_.handler.admit(request());
    check_size(parser_->content_length().value_or(0));
    deadline_ = Clock::now() + kTimeForBody;
    if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue"))
      return read_body();
    net::async_write(socket_, net::buffer(kContinue), then(&Connection::read_body));
  }

  // Only bytes that have come count towards the limit on all, so that announcing a large body
  // takes no room from others.
  void read_body() {
    const std::size_t bytes = parser_->get().body().size();
    check_size(bytes);
    hold_bytes(bytes);
    if (bytes > kSmallBodyBytes && shared_.body_bytes > kMostBytesOfAllBodies)
      throw Refusal(Status::unavailable, "too many large requests are under way. Try again");
    if (!parser_->is_done())
      return http::async_read_some(socket_, buffer_, *parser_, then(&Connection::read_body));

    began_ = Clock::now();
    shared_.connections.splice(shared_.connections.end(), shared_.connections, place_);
    if (bytes <= kSmallBodyBytes) return send(respond(), parser_->keep_alive());
    deadline_ = Clock::time_point::max();
    net::post(pool_, [self = shared_from_this()]() mutable {
      const auto network = self->socket_.get_executor();
      Response response = self->respond();
      net::post(network, [self = std::move(self), response = std::move(response)]() mutable {
        self->send(std::move(response), self->parser_->keep_alive());
      });
    });
  }

  [[nodiscard]] Response respond() const {
    try {
      return shared_.handler.answer(request());
    } catch (const Refusal& refusal) {
      return shared_.handler.explain(refusal);
    } catch (const std::exception& fault) {
      return shared_.handler.explain({Status::internal_error, fault.what()});
    }
  }

  void send(Response response, bool keeps_alive) {
    shared_.handler.record(response.status, Clock::now() - began_);
    parser_->get().body() = std::string();
    parser_->get().body().shrink_to_fit();
    hold_bytes(response.body.size());
    response_ = {static_cast<http::status>(response.status), 11, std::move(response.body)};
    response_.set(http::field::content_type, response.content_type);
    if (response.status == Status::unauthorized)
      response_.set(http::field::www_authenticate, "Bearer");
    if (parser_->is_header_done()) response_.version(parser_->get().version());
    response_.keep_alive(keeps_alive && !shared_.is_draining);
    response_.prepare_payload();
    if (parser_->is_header_done() && parser_->get().method() == http::verb::head)
      response_.body().clear();
    deadline_ = Clock::now() + kTimeForBody;
    http::async_write(socket_, response_, then(&Connection::after_response));
  }

  void after_response() {
    const bool keeps_alive = response_.keep_alive();
    response_.body() = std::string();
    response_.body().shrink_to_fit();
    if (keeps_alive) return read_header();
    // Closing with bytes unread would reset the connection, and the peer might lose the response.
    ErrorCode ignored;
    static_cast<void>(socket_.shutdown(Tcp::socket::shutdown_send, ignored));
    hold_bytes(0);
    deadline_ = Clock::now() + kTimeToLinger;
    discard();
  }

  void discard() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kSmallBodyBytes), then(&Connection::discard));
  }

  void hold_bytes(std::size_t bytes) {
    shared_.body_bytes = shared_.body_bytes - std::exchange(held_bytes_, bytes) + bytes;
  }

  Shared& shared_;
  net::thread_pool& pool_;
  Tcp::socket socket_;
  std::list<Connection*>::iterator place_;  // While the socket is open.
  boost::beast::flat_buffer buffer_{4 * std::size_t{kMostHeaderBytes}};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
  std::size_t held_bytes_ = 0;
  Clock::time_point began_;
  Clock::time_point deadline_;
};

/// Takes all the file descriptors that it may, and leaves half of them for the model's files.
std::size_t connection_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::min<std::size_t>(kMostConnections, limit.rlim_cur / 2);
}

class Listener {
 public:
  Listener(const cluster::HostPort& address, Handler& handler) : shared_{handler} {
    try {
      const Tcp::endpoint endpoint =
          Tcp::resolver(network_).resolve(address.host, std::to_string(address.port))->endpoint();
      acceptor_ = Tcp::acceptor(network_, endpoint);
    } catch (const boost::system::system_error& fault) {
      throw Error(ErrorCategory::usage,
                  fmt::format("cannot listen on {}: {}", address.text(), fault.code().message()));
    }
  }

  [[nodiscard]] std::uint16_t port() const { return acceptor_.local_endpoint().port(); }

  void run() {
    signals_.async_wait([this](const ErrorCode& /*error*/, int /*number*/) {
      shared_.is_draining = true;
      end_ = Clock::now() + kTimeToDrain;
      acceptor_.close();
    });
    accept();
    sweep();
    network_.run();
  }

 private:
  void accept() {
    is_accepting_ = true;
    acceptor_.async_accept([this](ErrorCode error, Tcp::socket socket) {
      is_accepting_ = false;
      if (error) return;  // `sweep` tries again.
      static_cast<void>(socket.set_option(Tcp::no_delay(true), error));
      // Refusing the newcomer would let idle and slow peers lock all others out.
      if (shared_.connections.size() >= most_connections_) {
        const auto oldest = std::ranges::find_if(shared_.connections, &Connection::waits_for_peer);
        if (oldest != shared_.connections.end()) (*oldest)->close();
      }
      std::make_shared<Connection>(std::move(socket), shared_, pool_)->read_header();
      if (acceptor_.is_open()) accept();
    });
  }

  // One timer for all costs a request less than a timer of its own would.
  void sweep() {
    const Clock::time_point now = Clock::now();
    for (auto next = shared_.connections.begin(); next != shared_.connections.end();) {
      Connection& connection = **next++;
      if (connection.is_overdue(now) || (shared_.is_draining && connection.is_idle()))
        connection.close();
    }
    if (shared_.is_draining && (shared_.connections.empty() || now > end_)) return network_.stop();
    if (!is_accepting_ && acceptor_.is_open()) accept();
    timer_.expires_after(100ms);
    timer_.async_wait([this](const ErrorCode& /*error*/) { sweep(); });
  }

  Shared shared_;  // Before the two that hold connections.
  net::io_context network_{1};
  net::thread_pool pool_{std::clamp(std::thread::hardware_concurrency(), 2U, 5U) - 1};
  Tcp::acceptor acceptor_{network_};
  net::signal_set signals_{network_, SIGTERM, SIGINT};
  net::steady_timer timer_{network_};
  std::size_t most_connections_ = connection_limit();
  bool is_accepting_ = false;
  Clock::time_point end_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void serve_http(const cluster::HostPort& address, Handler& handler,
                const std::function<void(const cluster::HostPort& bound)>& on_listening) {
  Listener listener(address, handler);
  on_listening({address.host, listener.port()});
  listener.run();
}

}  // namespace shardwell::serving
