#include "core/runtime/step_checker.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

using Memory = std::span<std::byte>;

const std::byte* EndOf(Memory memory) { return memory.data() + memory.size(); }

bool Overlap(Memory a, Memory b) { return a.data() < EndOf(b) && b.data() < EndOf(a); }

std::vector<Memory> Without(const std::vector<Memory>& all, Memory hole) {
  std::vector<Memory> rest;
  for (const Memory memory : all) {
    if (!Overlap(memory, hole)) {
      rest.push_back(memory);
      continue;
    }
    if (memory.data() < hole.data()) rest.push_back(memory.first(hole.data() - memory.data()));
    if (EndOf(hole) < EndOf(memory)) rest.push_back(memory.last(EndOf(memory) - EndOf(hole)));
  }
  return rest;
}

std::vector<uint64_t> ChecksumsOf(const std::vector<Memory>& all) {
  std::vector<uint64_t> checksums;
  for (const Memory memory : all) {
    checksums.push_back(Checksum({reinterpret_cast<const char*>(memory.data()), memory.size()}));
  }
  return checksums;
}

}  // namespace

StepChecker::StepChecker(const Plan& plan, std::span<std::byte* const> addresses, std::byte* arena,
                         std::vector<Buffer> buffers)
    : plan_(plan), addresses_(addresses), arena_(arena), buffers_(std::move(buffers)) {}

Memory StepChecker::MemoryOf(StorageId id) const {
  return id == kNoStorage ? Memory() : Memory(addresses_[id], plan_.storages[id].bytes);
}

StepChecker::ArenaUse StepChecker::UseAt(size_t index) const {
  ArenaUse use;
  std::byte* next = arena_;
  for (const Plan::Slot& slot : plan_.host_slots) {
    if (index < slot.first_step || index > slot.last_step) continue;
    const Memory value = use.values.emplace_back(arena_ + slot.offset, slot.bytes);
    // Fill a value only in its first step. If it is a concatenation, later steps write its other
    // pieces and must find the earlier ones intact.
    if (index == slot.first_step) Fill(value, FillPattern::kNan);
    use.gaps.emplace_back(next, value.data());
    next = value.data() + value.size();
  }
  use.gaps.emplace_back(next, arena_ + plan_.host_arena_bytes);
  return use;
}

std::vector<Memory> StepChecker::ReadOnlyMemory(const Step& step, const ArenaUse& use) const {
  std::vector<Memory> all = use.values;
  for (const StorageId id : step.inputs) all.push_back(MemoryOf(id));
  for (const StorageId id : step.outputs) all = Without(all, MemoryOf(id));
  return Without(all, MemoryOf(step.scratch));
}

absl::Status StepChecker::Check(size_t index, absl::FunctionRef<absl::Status()> run) const {
  const Step& step = plan_.steps[index];
  const ArenaUse use = UseAt(index);
  if (step.kind != Step::Kind::kHostKernel) return run();

  std::vector<Memory> outputs;
  // The original bytes of inputs that an in-place step overwrites.
  std::vector<std::vector<std::byte>> overwritten(step.outputs.size());
  for (const StorageId id : step.outputs) {
    const Memory output = outputs.emplace_back(MemoryOf(id));
    const auto shares = [&](StorageId input) { return Overlap(MemoryOf(input), output); };
    if (std::ranges::any_of(step.inputs, shares)) {
      overwritten[outputs.size() - 1].assign(output.begin(), output.end());
    }
  }
  std::vector<std::vector<uint64_t>> results;
  for (const FillPattern pattern : {FillPattern::kFinite, FillPattern::kNan}) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      Fill(outputs[i], pattern);
      std::ranges::copy(overwritten[i], outputs[i].begin());
    }
    ABSL_RETURN_IF_ERROR(RunWith(pattern, step, use, run));
    results.push_back(ChecksumsOf(outputs));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (results[0][i] == results[1][i]) continue;
    return Internal("--check-memory: output ", i, " depends on memory that was never written");
  }
  return absl::OkStatus();
}

absl::Status StepChecker::RunWith(FillPattern pattern, const Step& step, const ArenaUse& use,
                                  absl::FunctionRef<absl::Status()> run) const {
  Fill(MemoryOf(step.scratch), pattern);
  for (const Memory gap : use.gaps) Fill(gap, pattern);
  const std::vector<Memory> read_only = ReadOnlyMemory(step, use);
  const std::vector<uint64_t> before = ChecksumsOf(read_only);

  std::ranges::for_each(use.gaps, PoisonGap);
  absl::Status status = CatchExceptions(run);
  std::ranges::for_each(use.gaps, UnpoisonGap);

  for (const Memory gap : use.gaps) {
    if (const std::optional<size_t> changed = FindChange(gap, pattern)) {
      return Internal("--check-memory: a write to ", Locate(&gap[*changed], step));
    }
  }
  for (const Buffer& buffer : buffers_) ABSL_RETURN_IF_ERROR(CheckGuards(buffer));
  if (ChecksumsOf(read_only) != before) {
    return Internal("--check-memory: a write to an input, or to another step's value");
  }
  return status;
}

// Describes an address relative to the nearest memory that the step may write.
std::string StepChecker::Locate(const std::byte* address, const Step& step) const {
  std::string place;
  int64_t nearest = std::numeric_limits<int64_t>::max();
  const auto consider = [&](StorageId id, std::string_view name) {
    if (id == kNoStorage) return;
    const Memory memory = MemoryOf(id);
    const int64_t position = address - memory.data();
    const int64_t distance = position < 0 ? -position : position - std::ssize(memory);
    if (distance >= nearest) return;
    nearest = distance;
    place = absl::StrCat("byte ", position, " of the ", memory.size(), " bytes for ", name);
  };
  for (const StorageId id : step.outputs) consider(id, "an output");
  consider(step.scratch, "scratch memory");
  return place;
}

}  // namespace opserve
