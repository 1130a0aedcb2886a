#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/image.h"
#include "core/backends/cuda/kernels/indexer.h"

namespace opserve::cuda {
namespace {

// A thread for each pack of `pack_width` lanes of the output.
struct ImageIndexer : ImageArgs {
  struct Footprint {
    int64_t origin;  // Of its lanes in the first pixel of the input's plane.
    InputWindow rows;
    InputWindow columns;
  };

  ImageIndexer(const ImageArgs& args, int pack_width)
      : ImageArgs(args), packs(lanes / pack_width), across(width), down(height) {}

  int64_t count() const { return planes * height * width * packs.value(); }

  OPSERVE_INLINE Footprint FootprintOf(int64_t item, int pack_width) const {
    const Divisor::Parts pack = packs.Divide(item);
    const Divisor::Parts x = across.Divide(pack.quotient);
    const Divisor::Parts y = down.Divide(x.quotient);
    return {y.quotient * input_height * input_width * lanes + pack.remainder * pack_width,
            windows[y.remainder], windows[height + x.remainder]};
  }

  OPSERVE_INLINE int64_t OffsetOf(const Footprint& reads, int row, int column) const {
    return reads.origin + (row * input_width + column) * lanes;
  }

  Divisor packs;
  Divisor across;
  Divisor down;
};

template <typename T, int kWidth, typename Combine>
struct Pool : ImageIndexer {
  OPSERVE_INLINE void operator()(int64_t item) const {
    constexpr bool kAverage = std::is_same_v<Combine, Sum>;
    // What Paddle gives for a window that lies wholly in the padding.
    constexpr float kMaxOfNone = std::numeric_limits<float>::lowest();
    const Footprint reads = FootprintOf(item, kWidth);
    const InputWindow& rows = reads.rows;
    const InputWindow& columns = reads.columns;
    const bool empty = rows.low == rows.high || columns.low == columns.high;
    FloatPack<kWidth> total =
        Repeat<kWidth>(empty && !kAverage ? float{kMaxOfNone} : float{Combine::kIdentity});
    OPSERVE_NO_UNROLL
    for (int row = rows.low; row < rows.high; ++row) {
      OPSERVE_NO_UNROLL
      for (int first = columns.low; first < columns.high; first += kColumnsAtOnce) {
        Pack<T, kWidth> cells[kColumnsAtOnce];
        OPSERVE_UNROLL
        for (int i = 0; i < kColumnsAtOnce; ++i) {
          const int column = std::min(first + i, columns.high - 1);
          cells[i] = LoadPack<T, kWidth>(input, OffsetOf(reads, row, column));
        }
        OPSERVE_UNROLL
        for (int i = 0; i < kColumnsAtOnce; ++i) {
          if (first + i < columns.high) total = Zip(total, ConvertPack<float>(cells[i]), Combine());
        }
      }
    }
    if (kAverage)
      total = Map(total, [&](float sum) { return sum / (rows.weight * columns.weight); });
    StorePack(output, item * kWidth, ConvertPack<T>(total));
  }

  // The loads of this many columns are issued together. Most windows are this wide.
  static constexpr int kColumnsAtOnce = 3;
};

template <typename Number>
OPSERVE_INLINE Number Blend(Number low, Number high, Number weight) {
  return low * (1 - weight) + high * weight;
}

// A cell of weight 0 is not read, so that an infinity there does no harm.
template <typename Value, typename Read, typename Mix>
OPSERVE_INLINE Value Interpolate(const ImageIndexer::Footprint& reads, const Read& read,
                                 const Mix& mix) {
  const auto along_row = [&](int row) {
    const Value low = read(row, reads.columns.low);
    if (reads.columns.weight == 0) return low;
    return mix(low, read(row, reads.columns.high), reads.columns.weight);
  };
  const Value low = along_row(reads.rows.low);
  return reads.rows.weight == 0 ? low : mix(low, along_row(reads.rows.high), reads.rows.weight);
}

template <typename T, int kWidth>
struct FloatResize : ImageIndexer {
  OPSERVE_INLINE void operator()(int64_t item) const {
    using Values = FloatPack<kWidth>;
    const Footprint reads = FootprintOf(item, kWidth);
    const Values result = Interpolate<Values>(
        reads,
        [&](int row, int column) {
          return LoadFloats<T, kWidth>(input, OffsetOf(reads, row, column));
        },
        [](const Values& low, const Values& high, float weight) {
          return Zip(low, high, [=](float x, float y) { return Blend(x, y, weight); });
        });
    StorePack(output, item * kWidth, ConvertPack<T>(result));
  }
};

struct IntegerResize : ImageIndexer {
  OPSERVE_INLINE void operator()(int64_t item) const {
    const Footprint reads = FootprintOf(item, 1);
    if (reads.rows.weight == 0 && reads.columns.weight == 0) {
      const int64_t nearest = OffsetOf(reads, reads.rows.low, reads.columns.low);
      return StoreAs(dtype, output, item, LoadAs<int64_t>(dtype, input, nearest));
    }
    const auto result = Interpolate<double>(
        reads,
        [&](int row, int column) {
          return LoadAs<double>(dtype, input, OffsetOf(reads, row, column));
        },
        [](double low, double high, double weight) { return Blend(low, high, weight); });
    StoreAs(dtype, output, item, result);
  }
};

template <typename Combine>
void LaunchPool(const Launch& launch, const ImageArgs& args) {
  ForFloatPack(args.dtype, args.packed, [&]<typename T, int kWidth>(Pack<T, kWidth>) {
    const ImageIndexer indexer(args, kWidth);
    ForEachItem(launch, indexer.count(), Pool<T, kWidth, Combine>{indexer});
  });
}

}  // namespace

void LaunchMaxPool(const Launch& launch, const ImageArgs& args) {
  LaunchPool<Larger>(launch, args);
}

void LaunchAveragePool(const Launch& launch, const ImageArgs& args) {
  LaunchPool<Sum>(launch, args);
}

void LaunchResize(const Launch& launch, const ImageArgs& args) {
  if (!IsFloat(args.dtype)) {
    const ImageIndexer indexer(args, 1);
    return ForEachItem(launch, indexer.count(), IntegerResize{indexer});
  }
  ForFloatPack(args.dtype, args.packed, [&]<typename T, int kWidth>(Pack<T, kWidth>) {
    const ImageIndexer indexer(args, kWidth);
    ForEachItem(launch, indexer.count(), FloatResize<T, kWidth>{indexer});
  });
}

}  // namespace opserve::cuda
