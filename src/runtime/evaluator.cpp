#include "runtime/evaluator.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checkpoint/folder.h"
#include "runtime/collective.h"
#include "runtime/interrupt_check.h"

namespace shardwell::runtime {
namespace {

constexpr std::chrono::milliseconds kBetweenListings(100);

}  // namespace

Evaluator::Evaluator(Assembly assembly)
    : assembly_(std::move(assembly)),
      description_(fmt::format("evaluator {} (on {})", assembly_->evaluator.value(),
                               assembly_->world->host_name())),
      timeout_(assembly_->agreement.settings.timeout()),
      folder_(checkpoint::folder_in(assembly_->agreement.out.value())) {
  require(assembly_->world->allows_background_calls(),
          "a program that starts MPI itself needs MPI_THREAD_MULTIPLE to have evaluators");
  rounds_ = std::jthread([this](const std::stop_token& stop) {
    try {
      while (assembly_->world->is_any_busy(is_busy_, stop)) {
        has_ended_ = true;
        if (is_busy_) std::this_thread::sleep_for(kBetweenListings);
      }
    } catch (const Error& error) {
      print_error(error);
    }
    has_ended_ = true;
  });
}

Evaluator::Evaluator(std::shared_ptr<Node> guest)
    : guest_(std::move(guest)),
      description_(guest_->describe()),
      timeout_(guest_->context().settings.timeout()) {}

Evaluator::~Evaluator() = default;

bool Evaluator::has_job_ended() {
  if (!guest_ || has_ended_) return has_ended_;
  {
    const Node::Call call(*guest_);
    const auto watch = call->watch();
    call.wait(*watch);
    folder_ = watch->answer().folder;
    has_ended_ = watch->answer().is_over || call->should_stop();
  }
  require(!folder_.empty(), "an evaluator reads checkpoints, and the servers have no --out");
  check_folder(has_ended_ ? 3 * timeout_ : wire::Duration());  // The last chance to say so.
  if (has_ended_) guest_->finish();  // Or the servers would wait for the last scores.
  return has_ended_;
}

// A live job has a claim in its folder.
void Evaluator::check_folder(std::chrono::nanoseconds elapsed) {
  const auto is_claim = [](const std::string& name) { return name.starts_with("claim-"); };
  unclaimed_for_ = std::ranges::any_of(files_.list(folder_), is_claim) ? wire::Duration()
                                                                       : unclaimed_for_ + elapsed;
  if (unclaimed_for_ <= 2 * timeout_) return;
  throw Error(ErrorCategory::storage,
              fmt::format("{} finds no live job in {}: it has failed, or this host does not share "
                          "its folder",
                          description_, folder_.string()));
}

std::shared_ptr<Node> Evaluator::next() {
  if (copy_) std::exchange(copy_, nullptr)->finish();
  const std::size_t index = assembly_ ? assembly_->evaluator.value() : 0;
  const std::size_t count = assembly_ ? assembly_->agreement.evaluators.size() : 1;
  InterruptCheck check;
  while (!assembly_ || !assembly_->signals || assembly_->signals->caught() == 0) {
    const bool has_ended = has_job_ended();  // First, so that the list has the last checkpoint.
    std::vector<checkpoint::Path> all = checkpoint::checkpoints_in(files_, folder_);
    std::ranges::reverse(all);
    for (const checkpoint::Path& path : all) {
      if (!seen_.insert(path).second || checkpoint::serial_of(path) % count != index) continue;
      copy_ = load(path);
      if (copy_) return copy_;
    }
    if (has_ended) break;
    check_folder(kBetweenListings);
    check.throw_if_interrupted();
    std::this_thread::sleep_for(kBetweenListings);
  }
  return nullptr;
}

std::shared_ptr<Node> Evaluator::load(const checkpoint::Path& path) try {
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files_, path);
  if (manifest.step == 0) return nullptr;
  wire::Settings settings;
  settings.seed = manifest.seed;
  settings.init_from = path;
  settings.is_copy = true;
  auto world = transport::lone_world();
  Agreement agreement{wire::Roster({{Role::colocated, world->host_name()}}), settings,
                      Transport::automatic, std::nullopt, GpuLayout{{std::nullopt}}};
  auto node = std::make_shared<Node>(
      Assembly{std::make_unique<Watchdog>(), std::move(world), std::move(agreement)},
      Node::Conduct{});
  node->begin();
  return node;
} catch (const std::runtime_error& fault) {
  std::error_code ignored;
  transport::print_line(fmt::format("{} passes over {}: {}", description_, path.filename().string(),
                                    exists(path, ignored) ? fault.what() : "it has been pruned"));
  return nullptr;
}

void Evaluator::finish() {
  if (copy_) std::exchange(copy_, nullptr)->finish();
  if (guest_) guest_->finish();
  if (!is_busy_.exchange(false) || !assembly_) return;
  rounds_.join();
  assembly_->part();
}

}  // namespace shardwell::runtime
