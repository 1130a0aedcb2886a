#include "server/memory/transfer_monitor.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace opserve {
namespace {

using Kind = Transfer::Kind;
using std::chrono::milliseconds;

// Most transfers are over before they are first measured. A quiet one is measured less and less.
constexpr milliseconds kShortestInterval(20);
constexpr milliseconds kLongestInterval(500);
// Fewer bytes than this are no progress, since pings and window updates could explain them.
constexpr size_t kProgressBytes = 16 << 10;
// A message is expected to grow by what this many intervals at its present speed would bring.
constexpr size_t kIntervalsAhead = 50;
// Below this, an idle stream cannot be told from one that stopped within a request.
constexpr size_t kPartialRequestBytes = 1 << 20;

bool IsIncoming(const Transfer& transfer) { return transfer.kind != Kind::kResponse; }

// Adds an estimate for headers, frames and TLS records.
size_t OnTheWire(size_t bytes) { return bytes + bytes / 256 + 256; }

}  // namespace

TransferMonitor::Id TransferMonitor::Begin(Transfer transfer, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  State& state = transfers_[next_id_];
  state.expected_bytes = IsIncoming(transfer) ? transfer.bytes : 0;
  expected_bytes_ += state.expected_bytes;
  state.transfer = std::move(transfer);
  state.last_progress = now;
  state.next_check = now + kShortestInterval;
  // Only a count from the very start shows whether a stream has sent part of a request.
  if (state.transfer.kind == Kind::kNextRequest) Measure(state, now);
  return next_id_++;
}

void TransferMonitor::End(Id id, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto ended = transfers_.find(id);
  const Transfer& transfer = ended->second.transfer;
  for (auto [next, end] = counted_.equal_range(transfer.peer); next != end;) {
    State& other = *next->second;
    if (other.count && IsIncoming(other.transfer) == IsIncoming(transfer)) {
      *other.count += OnTheWire(bytes);
    }
    next = &other == &ended->second ? counted_.erase(next) : std::next(next);
  }
  expected_bytes_ -= ended->second.expected_bytes;
  transfers_.erase(ended);
}

std::optional<uint64_t> TransferMonitor::CountOf(const Transfer& transfer) const {
  const std::optional<ByteCounts> counts = read_counts_(transfer.peer);
  if (!counts) return std::nullopt;
  return IsIncoming(transfer) ? counts->received : counts->delivered;
}

void TransferMonitor::Measure(State& state, Clock::time_point now) {
  size_t moved = 0;
  if (const std::optional<uint64_t> count = CountOf(state.transfer)) {
    if (!state.count) counted_.emplace(state.transfer.peer, &state);
    const uint64_t before = state.count.value_or(*count);
    moved = *count - std::min(*count, before);
    // If other messages explain more than the count has grown, the excess was earlier mistaken for
    // progress of this one.
    state.moved_bytes += moved;
    state.moved_bytes -= std::min<size_t>(state.moved_bytes, before - std::min(*count, before));
    state.count = count;
  }
  state.recent_bytes += moved;
  state.moving = state.recent_bytes >= kProgressBytes;
  if (state.moving) {
    state.recent_bytes = 0;
    state.last_progress = now;
  }
  if (now > state.last_progress || state.moving) {
    const size_t projected = state.moving ? state.moved_bytes + moved * kIntervalsAhead : 0;
    const size_t expected = std::max(state.expected_bytes / 2, projected);
    expected_bytes_ -= state.expected_bytes;
    state.expected_bytes =
        IsIncoming(state.transfer) ? std::min(expected, state.transfer.bytes) : 0;
    expected_bytes_ += state.expected_bytes;
  }
  state.next_check = now + std::clamp<Clock::duration>((now - state.last_progress) / 8,
                                                       kShortestInterval, kLongestInterval);
}

bool TransferMonitor::Inspect(bool memory_is_short, Clock::time_point now) {
  bool busy = false;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [id, state] : transfers_) {
      if (now >= state.next_check) Measure(state, now);
      busy |= state.moving || state.expected_bytes >= kLargeMessageBytes;
    }
  }
  const Clock::duration timeout = memory_is_short ? stall_time_ / 4 : stall_time_;
  const auto has_stalled = [&](const State& state) {
    if (now - state.last_progress < timeout) return false;
    return state.transfer.kind != Kind::kNextRequest ||
           (memory_is_short && state.moved_bytes >= kPartialRequestBytes);
  };
  AbortIf(has_stalled,
          absl::DeadlineExceededError(absl::StrCat(
              "a message made no progress for ", std::chrono::duration<double>(timeout).count(),
              " s", memory_is_short ? " while memory was short" : "", " (--stall-seconds)")));
  return busy;
}

void TransferMonitor::AbortArriving(const absl::Status& reason) {
  const auto is_arriving = [](const State& state) {
    return IsIncoming(state.transfer) && state.moving && !state.aborted;
  };
  size_t spared = 0;
  {
    const std::scoped_lock lock(mutex_);
    const auto arriving = [&](const auto& entry) { return is_arriving(entry.second); };
    spared = std::ranges::count_if(transfers_, arriving) > 1 ? 1 : 0;
  }
  AbortIf([&](const State& state) { return is_arriving(state) && std::exchange(spared, 0) == 0; },
          reason);
}

void TransferMonitor::AbortIf(absl::FunctionRef<bool(const State&)> condition,
                              const absl::Status& reason) {
  std::vector<std::function<void(absl::Status)>> aborts;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [id, state] : transfers_) {
      if (state.aborted || !condition(state)) continue;
      state.aborted = true;
      aborts.push_back(state.transfer.abort);
    }
  }
  for (const auto& abort : aborts) abort(reason);
}

size_t TransferMonitor::expected_bytes() const {
  const std::scoped_lock lock(mutex_);
  return expected_bytes_;
}

bool TransferMonitor::WillFreeMemory(Clock::time_point now) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(transfers_, [&](const auto& entry) {
    const State& state = entry.second;
    if (!IsIncoming(state.transfer)) return state.transfer.bytes >= kLargeMessageBytes;
    const bool holds_memory =
        state.transfer.kind == Kind::kUploadPart || state.moved_bytes >= kPartialRequestBytes;
    return holds_memory && now - state.last_progress > kShortestInterval;
  });
}

}  // namespace opserve
