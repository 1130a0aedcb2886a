// In a tile each lane is a query. Both products then broadcast from K and V as they are stored, and
// softmax needs no sum across lanes. Keys come in blocks, and what is summed so far is rescaled
// when a block raises a query's maximum.

#include "core/backends/cpu/simd/attention_loops.h"

#include <algorithm>
#include <cmath>

#include "core/backends/cpu/simd/row_loops.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/attention_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include "core/backends/cpu/simd/float_vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectors = 2;
constexpr int64_t kWidth = kVectors * kFloatLanes;
constexpr int64_t kKeyBlock = 192;

// Element [row, i] of a left factor is data[row * row_stride + i * step].
struct Left {
  const float* data;
  int64_t row_stride;
  int64_t step;
};

template <int kRows>
HWY_INLINE void MultiplyRows(Left left, const float* right, int64_t depth, bool add, float* out) {
  FloatVec sums[kRows * kVectors];
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = add ? Get(out + i * kFloatLanes) : All(0);
#pragma GCC unroll 2
  for (; depth > 0; --depth, right += kWidth, left.data += left.step) {
    const FloatVec low = Get(right);
    const FloatVec high = Get(right + kFloatLanes);
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
      const FloatVec factor = All(left.data[row * left.row_stride]);
      sums[2 * row] = hn::MulAdd(factor, low, sums[2 * row]);
      sums[2 * row + 1] = hn::MulAdd(factor, high, sums[2 * row + 1]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) Put(sums[i], out + i * kFloatLanes);
}

// The rows of `right` and `out` are kWidth long.
HWY_NOINLINE void Multiply(Left left, int64_t rows, const float* right, int64_t depth, bool add,
                           float* out, Lookahead& lookahead) {
  while (rows > 0) {
    for (RowPrefetcher& prefetcher : lookahead) prefetcher.FetchNext();
    // Four rows are the fewest that keep the multipliers busy.
    const int64_t count = rows >= 6 && rows != 8 ? 6 : rows >= 4 ? 4 : 1;
    if (count == 6) {
      MultiplyRows<6>(left, right, depth, add, out);
    } else if (count == 4) {
      MultiplyRows<4>(left, right, depth, add, out);
    } else {
      MultiplyRows<1>(left, right, depth, add, out);
    }
    left.data += count * left.row_stride;
    out += count * kWidth;
    rows -= count;
  }
}

class Tile {
 public:
  Tile(const AttentionTask& task, float* scratch)
      : task_(task),
        largest_(scratch),
        totals_(largest_ + kWidth),
        scores_(totals_ + kWidth),
        masks_(scores_ + kKeyBlock * kWidth),
        queries_(masks_ + kKeyBlock * kWidth),
        sums_(queries_ + task.depth * kWidth) {}

  void Run() const {
    Lookahead lookahead = task_.lookahead;
    std::fill_n(largest_, kWidth, -INFINITY);
    std::fill_n(totals_, kWidth, 0.0F);
    if (task_.queries < kWidth) std::fill(masks_, sums_, 0.0F);
    Transpose(task_.q.data, task_.q.stride, task_.queries, task_.depth, task_.scale, queries_,
              kWidth);
    for (int64_t first = 0; first < task_.keys; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, task_.keys - first);
      Multiply({task_.k.data + first * task_.k.stride, task_.k.stride, 1}, count, queries_,
               task_.depth, false, scores_, lookahead);
      Apply(task_.keep, first, count, [](FloatVec score, FloatVec keep) HWY_ATTR {
        return hn::IfThenZeroElse(hn::Eq(keep, All(0)), score);
      });
      Apply(task_.mask, first, count,
            [](FloatVec score, FloatVec mask) HWY_ATTR { return hn::Add(score, mask); });
      if (task_.causal) HideLaterKeys(first, count);
      for (int64_t lane = 0; lane < kWidth; lane += kFloatLanes)
        UpdateSoftmax(lane, count, first > 0);
      Multiply({task_.v.data + first * task_.v.stride, 1, task_.v.stride}, task_.value_depth,
               scores_, count, first > 0, sums_, lookahead);
    }
    for (int64_t lane = 0; lane < kWidth; lane += kFloatLanes) Normalize(lane);
    Transpose(sums_, kWidth, task_.value_depth, task_.queries, 1, task_.out, task_.out_stride);
  }

 private:
  // Replaces each score of a block by combine(score, its number in `operand`).
  template <typename Combine>
  void Apply(const PerScore& operand, int64_t first, int64_t count, const Combine& combine) const {
    if (operand.data == nullptr) return;
    const int64_t step = operand.key_stride;
    const Rows rows = {operand.data + first * step, operand.query_stride};
    float* const scores = scores_;
    const auto apply = [&](const auto& operand_at) HWY_ATTR {
      for (int64_t key = 0; key < count; ++key) {
        for (int64_t lane = 0; lane < kWidth; lane += kFloatLanes) {
          float* const at = scores + key * kWidth + lane;
          Put(combine(Get(at), operand_at(key, lane)), at);
        }
      }
    };
    if (rows.stride == 0) {
      apply([=](int64_t key, int64_t /*lane*/) HWY_ATTR { return All(rows.data[key * step]); });
      return;
    }
    Transpose(rows.data, rows.stride, task_.queries, step == 0 ? 1 : count, 1, masks_, kWidth);
    apply([step, masks = masks_](int64_t key, int64_t lane)
              HWY_ATTR { return Get(masks + key * step * kWidth + lane); });
  }

  void HideLaterKeys(int64_t first, int64_t count) const {
    const int64_t seen_by_all = task_.keys - task_.queries + 1;
    for (int64_t key = std::max(first, seen_by_all); key < first + count; ++key) {
      std::fill_n(scores_ + (key - first) * kWidth, key - seen_by_all + 1, -INFINITY);
    }
  }

  // Turns a block's scores into weights, relative to the largest score so far.
  void UpdateSoftmax(int64_t lane, int64_t count, bool has_sums) const {
    float* const scores = scores_ + lane;
    const FloatVec before = Get(largest_ + lane);
    FloatVec largest = before;
    FloatVec odd = Get(scores + (count - 1) * kWidth);
    for (int64_t key = 0; key + 1 < count; key += 2) {
      largest = hn::Max(largest, Get(scores + key * kWidth));
      odd = hn::Max(odd, Get(scores + (key + 1) * kWidth));
    }
    largest = hn::Max(largest, odd);
    Put(largest, largest_ + lane);
    // Later blocks may yet hold a key that is not masked.
    const FloatVec shift = hn::IfThenZeroElse(hn::Eq(largest, All(-INFINITY)), largest);
    FloatVec total = All(0);
    for (int64_t key = 0; key < count; ++key) {
      const FloatVec weight = ExpUpToZero(hn::Sub(Get(scores + key * kWidth), shift));
      total = hn::Add(total, weight);
      Put(weight, scores + key * kWidth);
    }
    FloatVec decay = ExpUpToZero(hn::Sub(before, shift));
    total = hn::MulAdd(Get(totals_ + lane), decay, total);
    Put(total, totals_ + lane);
    // Give a query whose softmax is NaN weights of 0. Its result is then 0, unless V is not finite.
    if (const auto has_nan = hn::IsNaN(total);
        task_.zero_nan_rows && !hn::AllFalse(FloatTag(), has_nan)) {
      decay = hn::IfThenZeroElse(has_nan, decay);
      for (float* at = scores; at < scores + count * kWidth; at += kWidth) {
        Put(hn::IfThenZeroElse(has_nan, Get(at)), at);
      }
    }
    for (int64_t d = 0; has_sums && d < task_.value_depth; ++d) {
      Put(hn::Mul(Get(sums_ + d * kWidth + lane), decay), sums_ + d * kWidth + lane);
    }
  }

  void Normalize(int64_t lane) const {
    const FloatVec total = Get(totals_ + lane);
    FloatVec factor = hn::Div(All(1), total);
    if (task_.zero_nan_rows) factor = hn::IfThenElseZero(hn::Gt(total, All(0)), factor);
    float* const end = sums_ + task_.value_depth * kWidth;
    for (float* at = sums_ + lane; at < end; at += kWidth) Put(hn::Mul(Get(at), factor), at);
  }

  const AttentionTask& task_;
  // Rows of kWidth floats.
  float* largest_;
  float* totals_;
  float* scores_;
  float* masks_;
  float* queries_;
  float* sums_;
};

}  // namespace

int64_t TileWidth() { return kWidth; }
int64_t TileFloats(int64_t depths) { return (2 + 2 * kKeyBlock + depths) * kWidth; }

void TileLoop(const AttentionTask& task, float* scratch) { Tile(task, scratch).Run(); }

// These two take several keys at a time, because the additions for one wait for each other.
template <int kKeys>
HWY_INLINE void ScoreKeys(const AttentionTask& task, int64_t first, float* scores) {
  const float* const rows = task.k.data + first * task.k.stride;
  FloatVec sums[kKeys];
  HWY_UNROLL(8) for (FloatVec& sum : sums) sum = All(0);
  ForEachVector(task.depth, [&](int64_t i, auto vector) HWY_ATTR {
    const FloatVec query = vector.Load(task.q.data + i);
    HWY_UNROLL(8) for (int key = 0; key < kKeys; ++key) {
      sums[key] = hn::MulAdd(query, vector.Load(rows + key * task.k.stride + i), sums[key]);
    }
  });
  HWY_UNROLL(8) for (int key = 0; key < kKeys; ++key) {
    scores[first + key] = hn::ReduceSum(FloatTag(), sums[key]) * task.scale;
  }
}

template <int kKeys>
HWY_INLINE void AddValues(const AttentionTask& task, int64_t first, const float* weights) {
  const float* const rows = task.v.data + first * task.v.stride;
  FloatVec factors[kKeys];
  HWY_UNROLL(8) for (int key = 0; key < kKeys; ++key) factors[key] = All(weights[first + key]);
  ForEachVector(task.value_depth, [&, out = task.out](int64_t i, auto vector) HWY_ATTR {
    FloatVec sum = vector.Load(out + i);
    HWY_UNROLL(8) for (int key = 0; key < kKeys; ++key) {
      sum = hn::MulAdd(vector.Load(rows + key * task.v.stride + i), factors[key], sum);
    }
    vector.Store(sum, out + i);
  });
}

void RowLoop(const AttentionTask& task, float* weights) {
  std::fill_n(task.out, task.value_depth, 0.0F);
  if (task.keys <= 0) return;
  constexpr int kKeys = 8;
  const int64_t whole = task.keys / kKeys * kKeys;
  for (int64_t key = 0; key < whole; key += kKeys) ScoreKeys<kKeys>(task, key, weights);
  for (int64_t key = whole; key < task.keys; ++key) ScoreKeys<1>(task, key, weights);
  for (int64_t key = 0; task.keep.data != nullptr && key < task.keys; ++key) {
    if (task.keep.data[key * task.keep.key_stride] == 0) weights[key] = 0;
  }
  for (int64_t key = 0; task.mask.data != nullptr && key < task.keys; ++key) {
    weights[key] += task.mask.data[key * task.mask.key_stride];
  }
  SoftmaxRow(weights, weights, task.keys);
  if (task.zero_nan_rows && std::isnan(weights[0])) std::fill_n(weights, task.keys, 0.0F);
  for (int64_t key = 0; key < whole; key += kKeys) AddValues<kKeys>(task, key, weights);
  for (int64_t key = whole; key < task.keys; ++key) AddValues<1>(task, key, weights);
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(TileWidth);
HWY_EXPORT(TileFloats);
HWY_EXPORT(TileLoop);
HWY_EXPORT(RowLoop);

int64_t TileQueries() { return HWY_DYNAMIC_DISPATCH(TileWidth)(); }

int64_t TileScratch(int64_t depth, int64_t value_depth) {
  return HWY_DYNAMIC_DISPATCH(TileFloats)(depth + value_depth);
}

void AttendTile(const AttentionTask& task, float* scratch) {
  HWY_DYNAMIC_DISPATCH(TileLoop)(task, scratch);
}

void AttendRow(const AttentionTask& task, float* scratch) {
  HWY_DYNAMIC_DISPATCH(RowLoop)(task, scratch);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
