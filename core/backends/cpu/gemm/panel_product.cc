#include <algorithm>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/panel_product.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

constexpr int kUnroll = 4;

// As many as leave registers for the weights and one broadcast value.
constexpr int MostRows(int vectors) {
  const int registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
  return std::min(8, (registers - 1) / vectors - 1);
}

// Walks over the bytes to fetch, at a pace that ends with the product.
struct Fetcher {
  HWY_INLINE void Advance() {
    __builtin_prefetch(next, 0, 2);
    __builtin_prefetch(next + step, 0, 2);
    next += 2 * step;
  }

  const char* next;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_INLINE void AddBlock(Vec (&sums)[kRows][kVectors], const float* from, int64_t stride) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row, from += stride) {
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
      sums[row][i] = hn::Add(sums[row][i], hn::LoadU(Tag(), from + i * kLanes));
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void StoreBlock(const Vec (&sums)[kRows][kVectors], float* to, int64_t stride) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row, to += stride) {
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(sums[row][i], Tag(), to + i * kLanes);
    }
  }
}

// Finishes a tile whose last vector is not whole, from sums that are in memory.
HWY_NOINLINE void FinishRagged(const PanelProduct& product, const float* sums, int64_t rows,
                               int64_t offset) {
  const Finish finish = product.finish;
  const int64_t columns = product.columns;
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const auto finish_vector = [&](Vec sum, int64_t at, const auto& load) OPSERVE_INLINE {
    if (product.accumulate) sum = hn::Add(sum, load(product.out + at));
    if (finish.residual != nullptr) sum = hn::Add(sum, load(finish.residual + at));
    Vec value[1][1] = {{sum}};
    Activate(finish.activation, value);
    return value[0][0];
  };
  const auto load_whole = [](const float* from) OPSERVE_INLINE { return hn::LoadU(Tag(), from); };
  const auto load_part = [&](const float* from)
                             OPSERVE_INLINE { return hn::LoadN(Tag(), from, columns); };
  for (; rows > 0; --rows, sums += width, offset += product.out_stride) {
    float* const out = product.out + offset;
    if (columns < kLanes) {
      hn::StoreN(finish_vector(load_whole(sums), offset, load_part), Tag(), out, columns);
      continue;
    }
    // The last vector overlaps the one before it, so it is read before that is written.
    const int64_t last = columns - kLanes;
    const Vec tail = finish_vector(load_whole(sums + last), offset + last, load_whole);
    for (int64_t i = 0; i < last; i += kLanes) {
      hn::StoreU(finish_vector(load_whole(sums + i), offset + i, load_whole), Tag(), out + i);
    }
    hn::StoreU(tail, Tag(), out + last);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(Vec (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                                int64_t position, const float* weights) {
  Vec right[kVectors];
  HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
    right[i] = hn::Load(Tag(), weights + i * kLanes);
  }
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    const Vec left = hn::Set(Tag(), rows[row][position]);
    HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) { Accumulate(sums[row][i], left, right[i]); }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void FetchBlock(const float* block, int64_t stride) {
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    for (int column = kVectors * kLanes - 1; column >= 0; column -= kLineFloats) {
      __builtin_prefetch(block + row * stride + column);
    }
  }
}

// Rows [first, end), in tiles of kRows.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& product, int64_t first, int64_t end,
                                const float* bias, Fetcher& shared_fetcher) {
  constexpr int kWidth = kVectors * kLanes;
  const Rows& left = product.rows;
  Fetcher fetcher = shared_fetcher;
  for (; first < end; first += kRows) {
    const int64_t offset = first * product.out_stride;
    FetchBlock<kRows, kVectors>(product.out + offset, product.out_stride);
    if (product.finish.residual != nullptr) {
      FetchBlock<kRows, kVectors>(product.finish.residual + offset, product.out_stride);
    }
    const float* rows[kRows];
    Vec sums[kRows][kVectors];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      rows[row] = left.data + (left.offsets != nullptr ? left.offsets[first + row]
                                                       : (first + row) * left.stride);
      HWY_UNROLL(3) for (int i = 0; i < kVectors; ++i) {
        sums[row][i] = hn::LoadU(Tag(), bias + i * kLanes);
      }
    }

    const float* weights = product.weights;
    for (const Run& run : product.runs) {
      int64_t position = run.offset;
      const int64_t stop = position + run.length;
      for (; position <= stop - kUnroll; position += kUnroll, weights += kUnroll * kWidth) {
        fetcher.Advance();
        HWY_UNROLL(4) for (int i = 0; i < kUnroll; ++i) {
          AddOuterProduct(sums, rows, position + i, weights + i * kWidth);
        }
      }
      HWY_UNROLL(1) for (; position < stop; ++position, weights += kWidth) {
        AddOuterProduct(sums, rows, position, weights);
      }
    }

    if (HWY_UNLIKELY(product.columns < kWidth)) {
      HWY_ALIGN float ragged[kRows * kWidth];
      StoreBlock(sums, ragged, kWidth);
      FinishRagged(product, ragged, kRows, offset);
      continue;
    }
    const Finish& finish = product.finish;
    if (product.accumulate) AddBlock(sums, product.out + offset, product.out_stride);
    if (finish.residual != nullptr) AddBlock(sums, finish.residual + offset, product.out_stride);
    Activate(finish.activation, sums);
    StoreBlock(sums, product.out + offset, product.out_stride);
  }
  shared_fetcher = fetcher;
}

template <int kVectors, int kRows = MostRows(kVectors)>
HWY_INLINE void MultiplyTilesOf(int64_t rows, const PanelProduct& product, int64_t first,
                                int64_t end, const float* bias, Fetcher& fetcher) {
  if (rows == kRows) {
    MultiplyTiles<kRows, kVectors>(product, first, end, bias, fetcher);
  } else if constexpr (kRows > 1) {
    MultiplyTilesOf<kVectors, kRows - 1>(rows, product, first, end, bias, fetcher);
  }
}

template <int kVectors>
void MultiplyRows(const PanelProduct& product) {
  float padded_bias[kVectors * kLanes] = {};
  const float* bias = product.finish.bias;
  if (bias == nullptr || product.columns < kVectors * kLanes) {
    if (bias != nullptr) std::copy_n(bias, product.columns, padded_bias);
    bias = padded_bias;
  }

  // Tiles of nearly one height, since a low one has too few sums to keep the FMA units busy.
  const int64_t count = product.rows.count;
  const int64_t tiles = (count + MostRows(kVectors) - 1) / MostRows(kVectors);
  const int64_t height = count / tiles;
  const int64_t taller_rows = count % tiles * (height + 1);

  int64_t fetches = 1;
  for (const Run& run : product.runs) fetches += 2 * tiles * (run.length / kUnroll);
  const auto bytes = static_cast<int64_t>(product.ahead.size_bytes());
  Fetcher fetcher{reinterpret_cast<const char*>(product.ahead.data()),
                  std::min<int64_t>((bytes + fetches - 1) / fetches, kLineFloats * sizeof(float))};

  if (taller_rows > 0) {
    MultiplyTilesOf<kVectors>(height + 1, product, 0, taller_rows, bias, fetcher);
  }
  MultiplyTilesOf<kVectors>(height, product, taller_rows, count, bias, fetcher);
}

}  // namespace

void PanelLoop(const PanelProduct& product) {
  if (product.columns <= kLanes) return MultiplyRows<1>(product);
  if (product.columns <= 2 * kLanes) return MultiplyRows<2>(product);
  MultiplyRows<3>(product);
}

int64_t LaneCount() { return kLanes; }

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(PanelLoop);
HWY_EXPORT(LaneCount);

void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(PanelLoop)(product); }

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(LaneCount)(); }

}  // namespace opserve::gemm
#endif  // HWY_ONCE
