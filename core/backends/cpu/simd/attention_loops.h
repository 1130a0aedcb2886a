#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_ATTENTION_LOOPS_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_ATTENTION_LOOPS_H_

#include <array>
#include <cstdint>

// Attention of some queries of one head, in the widest instructions that the CPU has.

namespace opserve::simd {

struct Rows {
  const float* data;
  int64_t stride;
};

// Prefetches rows that a later task reads or writes. They lie too far apart for the hardware
// prefetcher.
struct RowPrefetcher {
  Rows rows;
  int64_t count;
  int64_t length;

  void FetchNext() {
    constexpr int64_t kFloatsPerLine = 16;
    if (count <= 0) return;
    for (int64_t i = 0; i < length; i += kFloatsPerLine) __builtin_prefetch(rows.data + i, 0, 2);
    if (--count > 0) rows.data += rows.stride;
  }
};
using Lookahead = std::array<RowPrefetcher, 4>;

// A mask, with one number for each query and key.
struct PerScore {
  const float* data;     // May be null.
  int64_t query_stride;  // May be 0.
  int64_t key_stride;    // 1 or 0.
};

struct AttentionTask {
  int64_t queries;
  int64_t keys;  // That the last query sees.
  int64_t depth;
  int64_t value_depth;
  float scale;
  bool zero_nan_rows;
  bool causal;  // Each query sees one key fewer than the next.
  Rows q;
  Rows k;
  Rows v;
  PerScore mask;
  PerScore keep;
  float* out;
  int64_t out_stride;
  Lookahead lookahead;
};

// The most queries that AttendTile takes, and the floats of scratch memory that it needs.
int64_t TileQueries();
int64_t TileScratch(int64_t depth, int64_t value_depth);

// With `causal`, a NaN in the result may come from a value that its query does not see.
void AttendTile(const AttentionTask& task, float* scratch);

// For one query, with a float of scratch memory per key.
void AttendRow(const AttentionTask& task, float* scratch);

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_ATTENTION_LOOPS_H_
