#include "core/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/backends/cpu/simd/attention_loops.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kParallelProducts = 1 << 16;

Rows Gather(Rows rows, int64_t count, int64_t length, float* out) {
  constexpr int64_t kRowsAhead = 16;
  RowPrefetcher prefetcher{rows, count, length};
  for (int64_t i = 0; i < kRowsAhead; ++i) prefetcher.FetchNext();
  for (int64_t i = 0; i < count; ++i) {
    prefetcher.FetchNext();
    std::copy_n(rows.data + i * rows.stride, length, out + i * length);
  }
  return {out, length};
}

// Attends query by query where a tile would read values that a query does not see, or has none.
void AttendTileOrRows(const AttentionTask& task, float* scratch) {
  if (task.keys > 0) AttendTile(task, scratch);
  for (int64_t query = 0; query < task.queries; ++query) {
    AttentionTask row = task;
    row.out += query * task.out_stride;
    if (task.causal) row.keys -= task.queries - 1 - query;
    const auto is_nan = [](float x) { return std::isnan(x); };
    if (row.keys > 0 && std::none_of(row.out, row.out + row.value_depth, is_nan)) continue;
    row.q.data += query * task.q.stride;
    for (PerScore* const each : {&row.mask, &row.keep}) {
      if (each->data != nullptr) each->data += query * each->query_stride;
    }
    AttendRow(row, scratch);
  }
}

Shape StridesOf(const Problem& problem, int input) {
  return input < 0 ? Shape() : BroadcastStrides(problem.input(input).shape);
}

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Problem& problem, bool tiled)
      : params_(problem),
        mask_strides_(StridesOf(problem, params_.mask)),
        keep_strides_(StridesOf(problem, params_.keep)),
        attend_(!tiled                 ? AttendRow
                : params_.hides_keys() ? AttendTileOrRows
                                       : AttendTile),
        width_(tiled ? TileQueries() : 1),
        tiles_(CeilDiv(params_.queries, width_)),
        // Copy K and V if several tiles read them. A head's rows lie far apart, and often map to
        // the same few cache sets.
        gathers_(tiled && tiles_ > 1),
        task_floats_(RoundUp(
            std::max(TileScratch(params_.depth, params_.value_depth), params_.keys), kLineFloats)),
        thread_floats_(RoundUp(
            task_floats_ + (gathers_ ? params_.keys * (params_.depth + params_.value_depth) : 0),
            kLineFloats)) {}

  size_t scratch_bytes() const override { return MaxThreads() * thread_floats_ * sizeof(float); }

  absl::Status Run(const KernelArgs& args) const override {
    const int64_t tasks = params_.batch * params_.heads * tiles_;
    const bool parallel = tasks * width_ * params_.depth >= kParallelProducts / params_.keys;
    ParallelPieces(tasks, parallel, [&](int64_t begin, int64_t end) {
      float* const scratch = static_cast<float*>(args.scratch) + ThreadIndex() * thread_floats_;
      Rows k{};
      Rows v{};
      for (int64_t index = begin; index < end; ++index) {
        AttentionTask task = TaskAt(args, index);
        if (gathers_ && (index == begin || index % tiles_ == 0)) {
          float* const room = scratch + task_floats_;
          k = Gather(task.k, params_.keys, task.depth, room);
          v = Gather(task.v, params_.keys, task.value_depth, room + params_.keys * task.depth);
        }
        if (gathers_) std::tie(task.k, task.v) = std::pair(k, v);
        task.lookahead = LookaheadAt(args, index, end);
        attend_(task, scratch);
      }
    });
    return absl::OkStatus();
  }

 private:
  AttentionTask TaskAt(const KernelArgs& args, int64_t index) const {
    const AttentionParams& p = params_;
    const int64_t sample = index / tiles_ / p.heads;
    const int64_t head = index / tiles_ % p.heads;
    const auto rows_of = [&](const AttentionParams::Source& from, int64_t group) {
      return Rows{args.input<float>(from.input) + from.offset + sample * from.batch +
                      head / group * from.head,
                  from.row};
    };
    const int64_t first = index % tiles_ * width_;
    const auto per_score = [&](int input, const Shape& strides) {
      if (input < 0) return PerScore{};
      return PerScore{
          args.input<float>(input) + sample * strides[0] + head * strides[1] + first * strides[2],
          strides[2], strides[3]};
    };
    AttentionTask task{
        .depth = p.depth,
        .value_depth = p.value_depth,
        .scale = static_cast<float>(p.scale),
        .zero_nan_rows = p.zero_nan_rows,
        .causal = p.causal,
        .q = rows_of(p.q, 1),
        .k = rows_of(p.k, p.group),
        .v = rows_of(p.v, p.group),
        .mask = per_score(p.mask, mask_strides_),
        .keep = per_score(p.keep, keep_strides_),
        .out = args.output<float>() + (sample * p.queries * p.heads + head) * p.value_depth,
        .out_stride = p.heads * p.value_depth};
    task.queries = std::min(width_, p.queries - first);
    task.keys = p.VisibleKeys(p.lengths < 0 ? nullptr : args.input<int32_t>(p.lengths), sample,
                              first + task.queries - 1);
    task.q.data += first * task.q.stride;
    task.out += first * task.out_stride;
    return task;
  }

  // Returns what to prefetch: the next task's queries and results, and this task's share of the
  // next head's K and V.
  Lookahead LookaheadAt(const KernelArgs& args, int64_t index, int64_t end) const {
    Lookahead lookahead{};
    if (index + 1 == end) return lookahead;
    const AttentionTask next = TaskAt(args, index + 1);
    lookahead[0] = {next.q, next.queries, next.depth};
    lookahead[1] = {{next.out, next.out_stride}, next.queries, next.value_depth};
    const int64_t tile = index % tiles_;
    if (index - tile + tiles_ >= end) return lookahead;
    const AttentionTask head = TaskAt(args, index - tile + tiles_);
    const int64_t first = tile * params_.keys / tiles_;
    const int64_t count = (tile + 1) * params_.keys / tiles_ - first;
    lookahead[2] = {{head.k.data + first * head.k.stride, head.k.stride}, count, head.depth};
    lookahead[3] = {{head.v.data + first * head.v.stride, head.v.stride}, count, head.value_depth};
    return lookahead;
  }

  AttentionParams params_;
  Shape mask_strides_;
  Shape keep_strides_;
  void (*attend_)(const AttentionTask&, float*);
  int64_t width_;  // Queries per task.
  int64_t tiles_;
  bool gathers_;
  int64_t task_floats_;
  int64_t thread_floats_;
};

// A tile takes as long for one query as for a full set, so a few queries are faster one by one.
template <bool kTiled>
bool Supports(const Problem& problem, Layout layout) {
  const int64_t queries = problem.output().shape[1];
  return layout == Layout::kPlain && (kTiled ? queries >= 3 : queries <= 8);
}

template <bool kTiled>
std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout /*layout*/) {
  return std::make_unique<AttentionKernel>(problem, kTiled);
}

}  // namespace

void RegisterAttentionKernels(KernelRegistry& registry) {
  Register(registry, "attention", kFloat32Only,
           {"attention_tiles", Supports<true>, Prepare<true>, /*revision=*/3});
  Register(registry, "attention", kFloat32Only,
           {"attention_rows", Supports<false>, Prepare<false>, /*revision=*/3});
}

}  // namespace opserve::simd
