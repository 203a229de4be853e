#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "shardwell/buffer.h"
#include "shardwell/export.h"
#include "shardwell/handle.h"
#include "shardwell/initializer.h"
#include "shardwell/optimizer.h"

namespace shardwell {

namespace client {
struct DeclaredVariable;
}

/// A buffer of any 64-bit ids, in any order, repeats welcome. Signed ones are taken by their bits.
class Ids : public Buffer<const std::uint64_t> {
 public:
  Ids() = default;
  Ids(const std::uint64_t* ids, std::size_t size) : Buffer(ids, size) {}
  Ids(const std::int64_t* ids, std::size_t size)
      : Buffer(reinterpret_cast<const std::uint64_t*>(ids), size) {}
  /// On the GPU. A call waits for the stream, since ids are sorted on the host.
  Ids(const std::uint64_t* ids, std::size_t size, CudaStream stream) : Buffer(ids, size, stream) {}
  Ids(const std::int64_t* ids, std::size_t size, CudaStream stream)
      : Buffer(reinterpret_cast<const std::uint64_t*>(ids), size, stream) {}

  // NOLINTBEGIN(*-explicit-*, *-forwarding-reference-overload)
  template <class Container, class Id = std::conditional_t<StorageOf<Container, const std::int64_t>,
                                                           const std::int64_t, const std::uint64_t>>
  Ids(Container&& ids) requires StorageOf<Container, Id>
      : Buffer(Buffer<Id>(ids).template as<const std::uint64_t>()) {}
  // NOLINTEND(*-explicit-*, *-forwarding-reference-overload)
};

/// Bags of ids, in TorchRec's jagged layout. A bag stands for the weighted sum of its ids' rows.
struct Bags {
  Ids ids;                             ///< Those of the first bag, then of the second, and so on.
  Buffer<const std::int64_t> lengths;  ///< How many each bag has. An empty bag sums to zeros.
  Buffer<const float> weights{};       ///< One for each id, or none if all are 1.
};

/// How a ps keeps the values of a table's rows. Optimizer state, and all that travels, is float32.
enum class Storage : std::uint8_t { float32, float16, bfloat16 };

[[nodiscard]] SHARDWELL_API std::string_view to_string(Storage storage);
[[nodiscard]] SHARDWELL_API Storage parse_storage(std::string_view text);

/// How a table's rows start, change and go. Name the fields that you set: later releases append
/// more.
struct TableOptions {
  /// Any rule but `Values`; give rows your own values with `Step::assign`.
  Initializer init = Uniform{};
  /// A step updates only the rows that it pushes: the others' values and state stand still.
  Optimizer optimizer{};
  Schedule schedule{};
  /// Clamps each element of the averaged gradient to this magnitude, after `clip_norm`. 0 is off.
  double clip_value = 0;
  /// An id gets a row once it has been pushed this many times, repeats in one step included. Until
  /// then it reads as zeros and its gradients are dropped. `Step::assign` admits it at once.
  std::uint32_t admit_after = 1;
  /// A row, or a count towards admission, goes after this many of the job's steps, rejected ones
  /// too, without a push. 0 is never.
  std::uint32_t evict_after = 0;
  /// At `Options::memory_limit`, evict rows that have long gone without a push, where the job
  /// would otherwise end with an error. Which rows go then depends on the layout.
  bool evict_when_full = false;
  /// With 16 bits, an update rounds up or down at random, so that small ones count on average. The
  /// draws follow the job's seed. float16 saturates at 65,504. It cannot change once the table
  /// exists.
  Storage storage = Storage::float32;
  Convention convention = Convention::pytorch;
  /// The ids from 0 up to this get their rows when the table is created, as if they had been
  /// assigned their initial values. Then no step waits for their memory, and a table that does not
  /// fit fails at once. It has no effect on a table that exists, and excludes `admit_after`.
  std::uint64_t initial_rows = 0;
};

/// A hash of an id that no other id shares: the finalizer of SplitMix64. Each ps holds an equal
/// range of keys, and `Table::scan` goes in their order. This function will never change.
[[nodiscard]] constexpr std::uint64_t row_key(std::uint64_t id) noexcept {
  id = (id ^ (id >> 30U)) * 0xBF58476D1CE4E5B9U;
  id = (id ^ (id >> 27U)) * 0x94D049BB133111EBU;
  return id ^ (id >> 31U);
}

/// A row of floats for each id that has been pushed, spread over the ps ranks. Copies refer to the
/// same table. An id that a call repeats travels once.
class SHARDWELL_API Table {
 public:
  using Visitor =
      std::function<void(std::span<const std::uint64_t> ids, std::span<const float> rows)>;

  [[nodiscard]] const std::string& name() const noexcept;
  /// The floats in a row.
  [[nodiscard]] std::size_t width() const noexcept;

  /// Copies the current row of each id into `rows`, one after the other. A new id reads as its
  /// initial values, and takes memory on its ps from its first push on.
  void pull(Ids ids, Buffer<float> rows) const;

  /// For evaluation: like `pull`, but an id without a row reads as zeros.
  void lookup(Ids ids, Buffer<float> rows) const;

  /// These borrow only `rows`, and see what a blocking call would see at their place in the
  /// program.
  Handle pull_async(Ids ids, Buffer<float> rows) const;
  Handle lookup_async(Ids ids, Buffer<float> rows) const;

  /// Writes the sum of each bag to `sums`, one after the other. New ids read as in `pull`. Between
  /// hosts the ps ranks do the pooling where that moves fewer bytes, with the same result.
  void pull_bags(const Bags& bags, Buffer<float> sums) const;
  Handle pull_bags_async(const Bags& bags, Buffer<float> sums) const;

  /// How many rows there are.
  [[nodiscard]] std::uint64_t size() const;

  /// Hands `visit` every row, a few thousand at a time, by ascending `row_key`. In async mode,
  /// rows that other workers make or evict meanwhile may be left out.
  void scan(const Visitor& visit) const;

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Table(std::shared_ptr<runtime::RankRuntime> node,
                           client::DeclaredVariable* variable);

  std::shared_ptr<runtime::RankRuntime> node_;
  client::DeclaredVariable* variable_;
};

}  // namespace shardwell
