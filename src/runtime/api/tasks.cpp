#include "shardwell/tasks.h"

#include <exception>
#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/api/task_client.h"

namespace shardwell {

Future::Future(std::shared_ptr<runtime::TaskClient> book,
               std::shared_ptr<runtime::TaskOutcome> outcome)
    : book_(std::move(book)), outcome_(std::move(outcome)) {}

const std::string& Future::get() const {
  book_->await(*outcome_);
  if (!outcome_->error) return outcome_->result;
  outcome_->was_thrown = true;
  throw Error(*outcome_->error);
}

bool Future::done() const {
  if (!outcome_->is_done) book_->poll();
  return outcome_->is_done;
}

Tasks::Tasks(Worker& worker, std::string_view name)
    : book_(std::make_shared<runtime::TaskClient>(runtime::ApiAccess::node(worker), name)),
      exceptions_(std::uncaught_exceptions()) {}

Tasks::~Tasks() {
  if (!book_->must_close()) return;
  // NOLINTBEGIN(bugprone-empty-catch): only `join` and `close` can tell the caller.
  try {
    if (std::uncaught_exceptions() <= exceptions_) book_->await_all();
  } catch (...) {
  }
  try {
    book_->close();
  } catch (...) {
  }
  // NOLINTEND(bugprone-empty-catch)
}

void Tasks::define(std::string_view name, Function function) {
  book_->define(name, std::move(function));
}

std::shared_ptr<void>& Tasks::resource_slot(std::string_view name) { return book_->resource(name); }

void Tasks::serve(const std::vector<std::string>& tags) { book_->serve(tags); }

Future Tasks::schedule(std::string_view function, std::string_view argument, const Pin& pin) {
  return runtime::ApiAccess::make<Future>(book_, book_->schedule(function, argument, pin));
}

void Tasks::join() {
  book_->await_all();
  book_->throw_unseen();
}

void Tasks::close() { book_->close(); }

}  // namespace shardwell
