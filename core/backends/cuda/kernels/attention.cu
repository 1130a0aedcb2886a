// Attention for any shape, in float32 and without a matrix of scores. A block takes a tile of
// queries through the keys, and rescales its sums whenever it meets a larger score.

#include <algorithm>

#include "core/backends/cuda/kernels/attention.h"
#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/indexer.h"

namespace opserve::cuda {
namespace {

constexpr int kQueries = 32;   // The queries in a tile.
constexpr int kTileSize = 64;  // How many keys, and how much depth, a tile has.
// A thread works on four queries, and on four keys or four columns of the output.
constexpr int kFour = AttentionArgs::kLoadWidth;
constexpr int kAcross = kTileSize / kFour;  // The threads that share four queries.
constexpr int kBlockThreads = kQueries / kFour * kAcross;

using Four = FloatPack<kFour>;

// The extra pack puts the same column of adjacent rows into different shared-memory banks.
using TileRow = Four[kAcross + 1];

struct Tiles {
  TileRow queries[kQueries];
  TileRow keys[kTileSize];  // The values too, once the scores are known.
  TileRow weights[kQueries];
  float partials[kQueries][kAcross];
};

// What a thread keeps for each of its queries.
struct Accumulators {
  Four scores[kFour];  // Of the keys across, across + kAcross, and so on.
  Four sums[kFour];    // Of the weighted values.
  float largest[kFour];
  float weight[kFour];  // The sum of the weights of this thread's keys.
};

OPSERVE_INLINE int FirstQuery(int thread) { return thread / kAcross * kFour; }
OPSERVE_INLINE int Across(int thread) { return thread % kAcross; }

// Where a block works.
struct TileOrigin {
  int64_t sample;
  int64_t head;
  int64_t query;
  int64_t column;  // Of the values and the output.
  int64_t length;  // How many of the sample's keys are valid.

  OPSERVE_INLINE int64_t RowOf(const HeadMatrices& matrices, int64_t row) const {
    return matrices.offset + sample * matrices.batch_stride + head * matrices.head_stride +
           row * matrices.row_stride;
  }
};

OPSERVE_INLINE void AddProducts(const Tiles& tiles, int thread, Accumulators& own) {
  OPSERVE_UNROLL_BY_4
  for (int pack = 0; pack < kAcross; ++pack) {
    Four keys[kFour];
    OPSERVE_UNROLL
    for (int j = 0; j < kFour; ++j) keys[j] = tiles.keys[Across(thread) + j * kAcross][pack];
    OPSERVE_UNROLL
    for (int i = 0; i < kFour; ++i) {
      const Four query = tiles.queries[FirstQuery(thread) + i][pack];
      OPSERVE_UNROLL
      for (int j = 0; j < kFour; ++j) {
        OPSERVE_UNROLL
        for (int d = 0; d < kFour; ++d) own.scores[i].at[j] += query.at[d] * keys[j].at[d];
      }
    }
  }
}

// Turns scores into weights, relative to the largest score so far.
OPSERVE_INLINE void UpdateSoftmax(Tiles& tiles, int thread, bool zero_nan_rows, Accumulators& own) {
  // Give a query whose softmax is NaN weights of 0. Its result is then 0, unless V is not finite.
  const auto guarded = [=](float factor) { return zero_nan_rows && factor != factor ? 0 : factor; };
  OPSERVE_UNROLL
  for (int i = 0; i < kFour; ++i) {
    const int query = FirstQuery(thread) + i;
    float largest = own.largest[i];
    OPSERVE_UNROLL
    for (const float partial : tiles.partials[query]) largest = fmaxf(largest, partial);
    // While every key so far is masked out, all weights are 0 and not NaN.
    const float base = largest == -kInfinity ? 0 : largest;
    const float rescale = expf(own.largest[i] - base);
    const Four weights = Map(own.scores[i], [=](float score) { return expf(score - base); });
    own.largest[i] = largest;
    own.weight[i] = own.weight[i] * rescale + FoldPack(weights, Sum());
    own.sums[i] = Map(own.sums[i], [=](float sum) { return sum * guarded(rescale); });
    OPSERVE_UNROLL
    for (int j = 0; j < kFour; ++j) {
      const int key = Across(thread) + j * kAcross;
      tiles.weights[query][key / kFour].at[key % kFour] = guarded(weights.at[j]);
    }
  }
}

// With kCausal, the thread's first query sees only `seen` keys of the tile, and the next one more.
// A weight of 0 would not hide a value that is NaN.
template <bool kCausal>
OPSERVE_INLINE void AddValues(const Tiles& tiles, int thread, int64_t seen, Accumulators& own) {
  OPSERVE_UNROLL_BY_4
  for (int pack = 0; pack < kAcross; ++pack) {
    Four values[kFour];
    OPSERVE_UNROLL
    for (int j = 0; j < kFour; ++j) values[j] = tiles.keys[pack * kFour + j][Across(thread)];
    OPSERVE_UNROLL
    for (int i = 0; i < kFour; ++i) {
      const Four weights = tiles.weights[FirstQuery(thread) + i][pack];
      OPSERVE_UNROLL
      for (int j = 0; j < kFour; ++j) {
        if (kCausal && pack * kFour + j >= seen + i) continue;
        OPSERVE_UNROLL
        for (int d = 0; d < kFour; ++d) own.sums[i].at[d] += weights.at[j] * values[j].at[d];
      }
    }
  }
}

template <typename T>
struct Attention : AttentionArgs {
  static constexpr int kThreads = kBlockThreads;
  using Shared = Tiles;

  // Fills a tile from (top, left) of a matrix of `rows` and `columns`, with zeros beyond it.
  template <int kRows>
  OPSERVE_INLINE void Load(TileRow (&tile)[kRows], int thread, const TileOrigin& origin,
                           const HeadMatrices& from, int64_t top, int64_t rows, int64_t left,
                           int64_t columns) const {
    const int64_t column = left + Across(thread) * kFour;
    OPSERVE_UNROLL_BY_4
    for (int row = thread / kAcross; row < kRows; row += kThreads / kAcross) {
      Four values{};
      const int64_t start = origin.RowOf(from, top + row) + column;
      if (top + row < rows && column < columns) {
        values = packed ? LoadFloats<T, kFour>(from.data, start)
                        : LoadSingly(from.data, start, columns - column);
      }
      tile[row][Across(thread)] = values;
    }
  }

  static OPSERVE_INLINE Four LoadSingly(const void* data, int64_t start, int64_t available) {
    Four values{};
    OPSERVE_UNROLL
    for (int i = 0; i < kFour; ++i) {
      if (i < available) values.at[i] = LoadFloats<T, 1>(data, start + i).at[0];
    }
    return values;
  }

  OPSERVE_INLINE int64_t VisibleKeys(const TileOrigin& origin, int64_t query) const {
    return causal ? origin.length - (queries - 1 - query) : origin.length;
  }

  // Scales and masks the products, and shares the largest of each query's.
  OPSERVE_INLINE void ScaleAndMask(Tiles& tiles, int thread, const TileOrigin& origin,
                                   int64_t first_key, Accumulators& own) const {
    OPSERVE_UNROLL
    for (int i = 0; i < kFour; ++i) {
      const int64_t query = origin.query + FirstQuery(thread) + i;
      const int64_t mask_row = origin.RowOf(mask, query);
      const int64_t keep_row = origin.RowOf(keep, query);
      OPSERVE_UNROLL
      for (int j = 0; j < kFour; ++j) {
        const int64_t key = first_key + Across(thread) + j * kAcross;
        float& score = own.scores[i].at[j];
        const bool visible = key < VisibleKeys(origin, query);
        score = visible ? score * scale : -kInfinity;
        if (keep.data != nullptr && visible && query < queries &&
            LoadFloats<T, 1>(keep.data, keep_row + key * keep_column_stride).at[0] == 0) {
          score = 0;
        }
        if (mask.data != nullptr && visible && query < queries) {
          score += LoadFloats<T, 1>(mask.data, mask_row + key * mask_column_stride).at[0];
        }
      }
      tiles.partials[FirstQuery(thread) + i][Across(thread)] = FoldPack(own.scores[i], Larger());
    }
  }

  OPSERVE_INLINE void Write(const Tiles& tiles, int thread, const TileOrigin& origin,
                            const Accumulators& own) const {
    const int64_t column = origin.column + Across(thread) * kFour;
    OPSERVE_UNROLL
    for (int i = 0; i < kFour; ++i) {
      const int64_t query = origin.query + FirstQuery(thread) + i;
      if (query >= queries || column >= value_depth) continue;
      float weight = 0;
      OPSERVE_UNROLL
      for (const float partial : tiles.partials[FirstQuery(thread) + i]) weight += partial;
      // The weight is 0 if every key is masked out, and NaN after a NaN or an infinite score.
      const bool zero = (zero_nan_rows && !(weight > 0)) || VisibleKeys(origin, query) <= 0;
      const auto result = ConvertPack<T>(
          Map(own.sums[i], [=](float sum) { return zero ? 0 * sum : sum / weight; }));
      const int64_t start =
          ((origin.sample * queries + query) * heads + origin.head) * value_depth + column;
      if (packed) {
        StorePack(output, start, result);
        continue;
      }
      OPSERVE_UNROLL
      for (int d = 0; d < kFour; ++d) {
        if (column + d < value_depth) static_cast<T*>(output)[start + d] = result.at[d];
      }
    }
  }

  OPSERVE_INLINE void ProcessKeys(Block block, Tiles& tiles, const TileOrigin& origin, int64_t key,
                                  PerThread<Accumulators>& state) const {
    TileOrigin shared = origin;
    shared.head = group_size.Divide(origin.head).quotient;
    OPSERVE_NO_UNROLL
    for (int64_t left = 0; left < depth; left += kTileSize) {
      block.Phase([&](int thread) {
        if (key == 0 || depth > kTileSize) {
          Load(tiles.queries, thread, origin, q, origin.query, queries, left, depth);
        }
        Load(tiles.keys, thread, shared, k, key, origin.length, left, depth);
      });
      block.Phase([&](int thread) {
        Accumulators& own = state[thread];
        OPSERVE_UNROLL
        for (Four& scores : own.scores) {
          if (left == 0) scores = {};
        }
        AddProducts(tiles, thread, own);
        if (left + kTileSize >= depth) ScaleAndMask(tiles, thread, origin, key, own);
      });
    }
    block.Phase([&](int thread) {
      Load(tiles.keys, thread, shared, v, key, origin.length, origin.column, value_depth);
      UpdateSoftmax(tiles, thread, zero_nan_rows, state[thread]);
    });
    block.Phase([&](int thread) {
      if (!causal) return AddValues<false>(tiles, thread, 0, state[thread]);
      const int64_t seen = VisibleKeys(origin, origin.query + FirstQuery(thread)) - key;
      AddValues<true>(tiles, thread, seen, state[thread]);
    });
  }

  OPSERVE_INLINE void operator()(int64_t item, Block block, Tiles& tiles) const {
    const Divisor::Parts column = column_tiles.Divide(item);
    const Divisor::Parts query = query_tiles.Divide(column.quotient);
    const Divisor::Parts head = head_count.Divide(query.quotient);
    const int64_t given = lengths == nullptr ? keys : lengths[head.quotient];
    const TileOrigin origin{head.quotient, head.remainder, query.remainder * kQueries,
                            column.remainder * kTileSize, given < keys ? given : keys};
    const int64_t seen = VisibleKeys(origin, origin.query + kQueries - 1);
    PerThread<Accumulators> state;
    block.Phase([&](int thread) {
      state[thread] = {};
      OPSERVE_UNROLL
      for (float& largest : state[thread].largest) largest = -kInfinity;
    });
    OPSERVE_NO_UNROLL
    for (int64_t key = 0; key < origin.length && key < seen; key += kTileSize)
      ProcessKeys(block, tiles, origin, key, state);
    block.Phase([&](int thread) {
      OPSERVE_UNROLL
      for (int i = 0; i < kFour; ++i) {
        tiles.partials[FirstQuery(thread) + i][Across(thread)] = state[thread].weight[i];
      }
    });
    block.Phase([&](int thread) { Write(tiles, thread, origin, state[thread]); });
  }

  Divisor head_count;
  Divisor group_size;
  Divisor query_tiles;
  Divisor column_tiles;
};

}  // namespace

void LaunchAttention(const Launch& launch, const AttentionArgs& args) {
  const Divisor down((args.queries + kQueries - 1) / kQueries);
  const Divisor across((args.value_depth + kTileSize - 1) / kTileSize);
  ForFloatType(args.dtype, [&]<typename T>(T) {
    ForEachItemInBlocks(launch, args.batch * args.heads * down.value() * across.value(),
                        Attention<T>{args, Divisor(args.heads), Divisor(args.group), down, across});
  });
}

}  // namespace opserve::cuda
