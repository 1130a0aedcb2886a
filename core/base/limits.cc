#include "core/base/limits.h"

#include "core/base/numbers.h"

namespace opserve {
namespace {

constinit Limits current;

}  // namespace

void SetLimits(const Limits& limits) { current = limits; }

const Limits& GetLimits() { return current; }

absl::Status CheckOpCount(size_t ops) {
  if (ops <= current.ops) return absl::OkStatus();
  return ResourceExhausted("the graph has more than ", current.ops, " ops (--max-ops)");
}

absl::Status CheckRank(size_t rank) {
  if (rank <= current.rank) return absl::OkStatus();
  return ResourceExhausted("a tensor has at most ", current.rank, " dimensions (--max-rank), not ",
                           rank);
}

absl::Status CheckNesting(int depth) {
  if (depth <= current.nesting) return absl::OkStatus();
  return ResourceExhausted("bodies and functions are nested more than ", current.nesting,
                           " deep (--max-nesting)");
}

absl::Status CheckRequestMemory(uint64_t bytes) {
  if (current.request_bytes == 0 || bytes <= current.request_bytes) return absl::OkStatus();
  return ResourceExhausted("the request needs at least ", FormatBytes(bytes),
                           ", past the limit of ", FormatBytes(current.request_bytes),
                           " (--max-request-memory)");
}

absl::Status CheckOpWork(double work) {
  if (work <= static_cast<double>(current.op_work)) return absl::OkStatus();
  return ResourceExhausted("it takes about ", work, " multiply-adds, past the limit of ",
                           current.op_work, " (--max-op-work)");
}

absl::Status CheckModelCount(size_t models) {
  if (models <= current.models) return absl::OkStatus();
  return ResourceExhausted("at most ", current.models,
                           " models may be loaded (--max-models); unload one first");
}

}  // namespace opserve
