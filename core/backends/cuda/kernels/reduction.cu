#include <algorithm>
#include <cstring>

#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/indexer.h"
#include "core/backends/cuda/kernels/reduction.h"

namespace opserve::cuda {
namespace {

// Sees its input as [outer, rows, columns] packs. A team folds one chunk of one column.
template <typename T, int kWidth>
struct FloatReduce : ReduceArgs {
  template <typename Combine>
  OPSERVE_INLINE void Run(int64_t item, Team team, Combine combine) const {
    const Divisor::Parts column = columns.Divide(item);
    const Divisor::Parts chunk = chunks.Divide(column.quotient);
    const int64_t begin = chunk.remainder * chunk_rows;
    const int64_t end = std::min(begin + chunk_rows, rows);
    const int64_t stride = columns.value() * kWidth;
    const int64_t origin = chunk.quotient * rows * stride + column.remainder * kWidth;
    const auto combine_packs = [&](const FloatPack<kWidth>& x, const FloatPack<kWidth>& y) {
      return Zip(x, y, combine);
    };
    const FloatPack<kWidth> totals = team.Reduce(
        [&](int lane) {
          FloatPack<kWidth> total = Repeat<kWidth>(float{Combine::kIdentity});
          OPSERVE_UNROLL_BY_4
          for (int64_t row = begin + lane; row < end; row += team.size()) {
            total = combine_packs(total, LoadFloats<T, kWidth>(input, origin + row * stride));
          }
          return total;
        },
        combine_packs);
    team.ForEachLane([&](int lane) {
      if (lane != 0) return;
      if (inner == 1) return Write(item, FloatPack<1>{FoldPack(totals, combine)});
      Write(item * kWidth, totals);
    });
  }

  template <int kCount>
  OPSERVE_INLINE void Write(int64_t element, FloatPack<kCount> totals) const {
    totals = Map(totals, [this](float total) { return total / static_cast<float>(divisor); });
    if (output_dtype == DType::kFloat32) return StorePack(output, element, totals);
    if (output_dtype == DType::kFloat16)
      return StorePack(output, element, ConvertPack<Half>(totals));
    StorePack(output, element, ConvertPack<BFloat16>(totals));
  }

  OPSERVE_INLINE void operator()(int64_t item, Team team) const {
    if (fold == Fold::kSum) return Run(item, team, Sum());
    if (fold == Fold::kProduct) return Run(item, team, Times());
    if (fold == Fold::kMax) return Run(item, team, Larger());
    Run(item, team, Smaller());
  }

  int64_t rows;
  int64_t chunk_rows;
  Divisor columns;
  Divisor chunks;
};

template <typename T, int kWidth>
void LaunchInPacks(Pack<T, kWidth>, const Launch& launch, const ReduceArgs& args, int64_t chunks) {
  const int64_t rows = args.inner == 1 ? args.length / kWidth : args.length;
  const int64_t columns = args.inner == 1 ? 1 : args.inner / kWidth;
  ForEachItemInTeams(launch, args.outer * chunks * columns, args.team_size,
                     FloatReduce<T, kWidth>{args, rows, (rows + chunks - 1) / chunks,
                                            Divisor(columns), Divisor(chunks)});
}

// A team for each line.
struct LineReduce : ReduceArgs {
  OPSERVE_INLINE int64_t StartOf(int64_t line) const {
    const Divisor::Parts parts = inner_divisor.Divide(line);
    return parts.quotient * length * inner + parts.remainder;
  }

  Divisor inner_divisor;
};

struct IntegerReduce : LineReduce {
  OPSERVE_INLINE int64_t Identity() const {
    if (fold == Fold::kMax) return INT64_MIN;
    if (fold == Fold::kMin) return INT64_MAX;
    return fold == Fold::kProduct ? 1 : 0;
  }

  OPSERVE_INLINE int64_t Combine(int64_t x, int64_t y) const {
    if (fold == Fold::kMax) return std::max(x, y);
    if (fold == Fold::kMin) return std::min(x, y);
    const auto bits = static_cast<uint64_t>(x);
    return static_cast<int64_t>(fold == Fold::kProduct ? bits * y : bits + y);
  }

  OPSERVE_INLINE void operator()(int64_t line, Team team) const {
    const int64_t start = StartOf(line);
    const int64_t result = team.Reduce(
        [&](int lane) {
          int64_t total = Identity();
          for (int64_t i = lane; i < length; i += team.size()) {
            total = Combine(total, LoadAs<int64_t>(dtype, input, start + i * inner));
          }
          return total;
        },
        [&](int64_t x, int64_t y) { return Combine(x, y); });
    team.ForEachLane([&](int lane) {
      if (lane == 0) StoreAs(output_dtype, output, line, result / divisor);
    });
  }
};

struct ArgExtreme : LineReduce {
  struct Best {
    int64_t key;
    int64_t position;
  };

  // An integer that is larger for a better element.
  OPSERVE_INLINE int64_t KeyAt(int64_t element) const {
    int64_t key = 0;
    if (IsFloat(dtype)) {
      const auto value = LoadAs<float>(dtype, input, element);
      if (value != value) return INT64_MAX;
      int32_t bits = 0;
      memcpy(&bits, &value, sizeof(bits));
      key = bits < 0 ? -(bits & INT32_MAX) : bits;
    } else {
      key = LoadAs<int64_t>(dtype, input, element);
    }
    return fold == Fold::kMax ? key : ~key;
  }

  OPSERVE_INLINE Best Better(Best x, Best y) const {
    if (x.key != y.key) return x.key > y.key ? x : y;
    return (x.position > y.position) == last ? x : y;
  }

  OPSERVE_INLINE void operator()(int64_t line, Team team) const {
    const int64_t start = StartOf(line);
    const Best winner = team.Reduce(
        [&](int lane) {
          Best best{INT64_MIN, last ? -1 : length};
          for (int64_t i = lane; i < length; i += team.size()) {
            best = Better(best, {KeyAt(start + i * inner), i});
          }
          return best;
        },
        [&](Best x, Best y) { return Better(x, y); });
    team.ForEachLane([&](int lane) {
      if (lane == 0) StoreAs(output_dtype, output, line, winner.position);
    });
  }

  bool last;
};

// One block scans each line. Each thread reduces a chunk of it, then scans its chunk starting from
// the total of the chunks before.
template <typename Wide>
struct Scan : LineReduce {
  static constexpr int kThreads = 64;

  struct Shared {
    Wide of_chunk[kThreads];
  };

  OPSERVE_INLINE Wide Combine(Wide x, Wide y) const {
    using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
    const auto own = static_cast<Wrapping>(x);
    return static_cast<Wide>(fold == Fold::kProduct ? own * y : own + y);
  }

  // Calls visit(element, value) along the thread's chunk.
  template <typename Visitor>
  OPSERVE_INLINE void ForEachInChunk(int64_t start, int thread, const Visitor& visit) const {
    const int64_t chunk = (length + kThreads - 1) / kThreads;
    OPSERVE_NO_UNROLL
    for (int64_t i = thread * chunk; i < std::min((thread + 1) * chunk, length); ++i) {
      const int64_t element = start + (reverse ? length - 1 - i : i) * inner;
      visit(element, LoadAs<Wide>(dtype, input, element));
    }
  }

  OPSERVE_INLINE void operator()(int64_t line, Block block, Shared& shared) const {
    const int64_t start = StartOf(line);
    const Wide identity = fold == Fold::kProduct ? 1 : 0;
    block.Phase([&](int thread) {
      Wide total = identity;
      ForEachInChunk(start, thread,
                     [&](int64_t /*element*/, Wide value) { total = Combine(total, value); });
      shared.of_chunk[thread] = total;
    });
    block.Phase([&](int thread) {
      Wide total = identity;
      OPSERVE_NO_UNROLL
      for (int other = 0; other < thread; ++other) total = Combine(total, shared.of_chunk[other]);
      ForEachInChunk(start, thread, [&](int64_t element, Wide value) {
        const Wide next = Combine(total, value);
        StoreAs(dtype, output, element, exclusive ? total : next);
        total = next;
      });
    });
  }

  bool exclusive;
  bool reverse;
};

}  // namespace

void LaunchFloatReduce(const Launch& launch, const ReduceArgs& args, bool packed, int64_t chunks) {
  ForFloatPack(args.dtype, packed, [&](auto pack) { LaunchInPacks(pack, launch, args, chunks); });
}

void LaunchIntegerReduce(const Launch& launch, const ReduceArgs& args) {
  ForEachItemInTeams(launch, args.outer * args.inner, args.team_size,
                     IntegerReduce{{args, Divisor(args.inner)}});
}

void LaunchScan(const Launch& launch, const ReduceArgs& args, bool exclusive, bool reverse) {
  const LineReduce lines{args, Divisor(args.inner)};
  const int64_t count = args.outer * args.inner;
  if (IsFloat(args.dtype)) {
    ForEachItemInBlocks(launch, count, Scan<double>{lines, exclusive, reverse});
  } else {
    ForEachItemInBlocks(launch, count, Scan<int64_t>{lines, exclusive, reverse});
  }
}

void LaunchArgExtreme(const Launch& launch, const ReduceArgs& args, bool last) {
  ForEachItemInTeams(launch, args.outer * args.inner, args.team_size,
                     ArgExtreme{{args, Divisor(args.inner)}, last});
}

}  // namespace opserve::cuda
