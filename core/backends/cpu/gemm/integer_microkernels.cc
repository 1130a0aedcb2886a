#include "core/backends/cpu/gemm/integer_microkernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#define OPSERVE_WITH_VNNI
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/integer_microkernels.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
#include "core/backends/cpu/simd/bytes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

using Output = SumStage::Output;
using IntTag = hn::RebindToSigned<Tag>;
using IntVec = hn::Vec<IntTag>;
using ShortTag = hn::Repartition<int16_t, Tag>;
using Activations = hn::Vec<hn::Repartition<uint8_t, Tag>>;
using WeightTag = hn::Repartition<int8_t, Tag>;
using Weights = hn::Vec<WeightTag>;

constexpr bool kSaturates = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
constexpr int kTileRows = HWY_TARGET <= HWY_AVX3 ? 8 : 4;
constexpr int kWideTileRows = HWY_TARGET <= HWY_AVX3 ? 8 : 6;
constexpr int64_t kVectorBytes = kLanes * kWordBytes;

enum class Method : uint8_t { kSplit, kSplitChained, kChecked, kCheckedChained, kWide };

HWY_INLINE Activations Broadcast(const uint8_t* word) {
  int32_t bits = 0;
  std::memcpy(&bits, word, sizeof(bits));
  return hn::BitCast(hn::DFromV<Activations>(), hn::Set(IntTag(), bits));
}

// sum += the products of kWords words. GCC's own order of these instructions runs out of registers.
template <int kWords>
HWY_INLINE void AddProducts(IntVec& sum, const Activations (&x)[kWords], const Weights (&w)[kWords],
                            [[maybe_unused]] hn::Vec<ShortTag> ones) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  IntVec pairs;
  if constexpr (kWords == 1) {
    asm volatile("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(pairs.raw)
                 : "v"(x[0].raw), "v"(w[0].raw), "v"(ones.raw));
  } else {
    alignas(kVectorBytes) static constexpr auto kOnes = [] {
      std::array<int16_t, 2 * kLanes> all{};
      all.fill(1);
      return all;
    }();
    IntVec more;
    asm volatile(
        "vpmaddubsw %4, %3, %1\n vpmaddubsw %6, %5, %2\n vpaddw %2, %1, %1\n"
        "vpmaddwd %7, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(pairs.raw), "=&v"(more.raw)
        : "v"(x[0].raw), "v"(w[0].raw), "v"(x[1].raw), "v"(w[1].raw), "m"(kOnes));
  }
#else
  for (int i = 0; i < kWords; ++i) sum = hn::SumOfMulQuadAccumulate(IntTag(), x[i], w[i], sum);
#endif
}

template <int kWords, int kRows, int kVectors>
HWY_INLINE void AddWords(IntVec (&sums)[kRows][kVectors], const uint8_t* const (&rows)[kRows],
                         const int32_t* offsets, const int8_t* weights, hn::Vec<ShortTag> ones) {
  Weights right[kVectors][kWords];
  int64_t at[kWords];
  HWY_UNROLL(2) for (int word = 0; word < kWords; ++word) {
    at[word] = offsets[word];
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      right[i][word] = hn::Load(WeightTag(), weights + (word * kVectors + i) * kVectorBytes);
    }
  }
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    Activations left[kWords];
    HWY_UNROLL(2) for (int word = 0; word < kWords; ++word) {
      left[word] = Broadcast(rows[row] + at[word]);
    }
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      AddProducts(sums[row][i], left, right[i], ones);
    }
  }
}

// One word in 16-bit lanes: first its even bytes and then its odd ones.
template <bool kWidened, int kRows, int kVectors>
HWY_INLINE void AddWideWord(IntVec (&sums)[kRows][kVectors], const uint8_t* const (&rows)[kRows],
                            int64_t at, const int8_t* weights) {
  const hn::RebindToUnsigned<ShortTag> unsigned_tag;
  HWY_UNROLL(2) for (int odd = 0; odd < 2; ++odd) {
    const auto take = [odd](auto bytes) OPSERVE_INLINE {
      return hn::BitCast(ShortTag(), hn::ShiftRight<8>(odd != 0 ? bytes : hn::ShiftLeft<8>(bytes)));
    };
    hn::Vec<ShortTag> right[kVectors];
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      right[i] = take(hn::BitCast(ShortTag(), hn::Load(WeightTag(), weights + i * kVectorBytes)));
    }
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const auto left =
          kWidened ? hn::BitCast(ShortTag(), Broadcast(rows[row] + 2 * at + odd * kWordBytes))
                   : take(hn::BitCast(unsigned_tag, Broadcast(rows[row] + at)));
      HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
        IntVec pairs;
        asm volatile("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
                     : "+v"(sums[row][i].raw), "=&v"(pairs.raw)
                     : "v"(left.raw), "v"(right[i].raw));
#else
        sums[row][i] = hn::Add(sums[row][i], hn::WidenMulPairwiseAdd(IntTag(), left, right[i]));
#endif
      }
    }
  }
}

// The end of the rows that are in tiles of this height. One more row may follow.
constexpr int64_t TiledRows(int64_t count, int tile) {
  return count % tile == 1 ? count - 1 : count;
}

HWY_INLINE int64_t OffsetOf(const ByteRows& rows, int64_t index) {
  return rows.offsets != nullptr ? rows.offsets[index] : index * rows.stride;
}

// Applies a SumStage to up to two vectors of columns.
class SumWriter {
 public:
  HWY_INLINE SumWriter(const SumStage& stage, int64_t columns)
      : output_(stage.output),
        columns_(columns),
        rounder_(stage.zero, stage.low, stage.high, stage.flip) {
    HWY_UNROLL(2) for (int i = 0; i < 2; ++i) {
      bias_[i] = stage.bias == nullptr ? hn::Zero(IntTag()) : Load(IntTag(), stage.bias, i);
      scale_[i] = stage.scale_by_column ? Load(Tag(), stage.scale, i)
                                        : Splat(stage.scale == nullptr ? 1 : *stage.scale);
    }
  }

  HWY_INLINE IntVec bias(int vector) const { return bias_[vector]; }

  // The sums include the bias.
  HWY_INLINE void Store(IntVec first, IntVec second, void* out) const {
    Vec low = hn::BitCast(Tag(), first);
    Vec high = hn::BitCast(Tag(), second);
    if (output_ != Output::kInt32) {
      low = hn::Mul(hn::ConvertTo(Tag(), first), scale_[0]);
      high = hn::Mul(hn::ConvertTo(Tag(), second), scale_[1]);
    }
    if (output_ == Output::kBytes) {
      return rounder_.Store(low, high, columns_, static_cast<uint8_t*>(out));
    }
    auto* const floats = static_cast<float*>(out);
    columns_ >= kLanes ? hn::StoreU(low, Tag(), floats) : hn::StoreN(low, Tag(), floats, columns_);
    if (columns_ <= kLanes) return;
    columns_ == 2 * kLanes ? hn::StoreU(high, Tag(), floats + kLanes)
                           : hn::StoreN(high, Tag(), floats + kLanes, columns_ - kLanes);
  }

  template <typename D>
  HWY_INLINE hn::Vec<D> Load(D tag, const hn::TFromD<D>* row, int vector) const {
    const int64_t lanes = columns_ - vector * kLanes;
    if (lanes <= 0) return hn::Zero(tag);
    row += vector * kLanes;
    return lanes >= kLanes ? hn::LoadU(tag, row) : hn::LoadN(tag, row, lanes);
  }

 private:
  IntVec bias_[2];
  Vec scale_[2];
  Output output_;
  int64_t columns_;
  simd::HWY_NAMESPACE::ByteRounder rounder_;
};

// The rows from `first` on, in tiles. The last tile may repeat a row, which it does not store.
// Returns the rest of `large`.
template <int kRows, int kVectors, Method kMethod>
HWY_NOINLINE const int32_t* MultiplyTiles(const BytePanelGemm& gemm, int64_t first, int64_t end,
                                          const int32_t* large) {
  constexpr int64_t kStep = kVectors * kVectorBytes;
  constexpr bool kChecked = kMethod == Method::kChecked || kMethod == Method::kCheckedChained;
  const ByteRows& left = gemm.rows;
  const BytePanel& panel = gemm.panel;
  const SumWriter writer(gemm.stage, gemm.columns);
  const int64_t out_bytes = gemm.out_stride * gemm.stage.element_bytes();
  IntVec start[kVectors];
  HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
    start[i] = hn::NegMulAdd(hn::Set(IntTag(), gemm.row_zero),
                             hn::LoadU(IntTag(), panel.sums + i * kLanes), writer.bias(i));
  }
  // Each tile fetches its share of the next panel.
  const char* ahead = static_cast<const char*>(gemm.prefetch);
  const int64_t pace = 2 * kStep * kRows / std::max<int64_t>(end - first, kRows) + 1;
  const int32_t* const last_word = gemm.word_offsets + gemm.words;
  for (; first < end; first += kRows) {
    const uint8_t* rows[kRows];
    IntVec sums[kRows][kVectors];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const int64_t offset = OffsetOf(left, std::min(first + row, end - 1));
      rows[row] = left.data + (kMethod == Method::kWide ? 2 * offset : offset);
      HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) { sums[row][i] = start[i]; }
    }
    const auto ones = hn::Set(ShortTag(), 1);
    const int8_t* weights = panel.weights;
    for (const int32_t* word = gemm.word_offsets;;) {
      const int32_t* const stop = kChecked ? gemm.word_offsets + *large++ : last_word;
      for (; word != stop; word += 2, weights += 2 * kStep, ahead += pace) {
        __builtin_prefetch(ahead, 0, 2);
        if constexpr (kRows == 1) __builtin_prefetch(ahead + kStep, 0, 2);
        if constexpr (kMethod == Method::kSplit || kMethod == Method::kChecked) {
          AddWords<1>(sums, rows, word, weights, ones);
          AddWords<1>(sums, rows, word + 1, weights + kStep, ones);
        } else if constexpr (kMethod == Method::kWide) {
          AddWideWord<true>(sums, rows, word[0], weights);
          AddWideWord<true>(sums, rows, word[1], weights + kStep);
        } else {
          AddWords<2>(sums, rows, word, weights, ones);
        }
      }
      if (!kChecked || word == last_word) break;
      AddWideWord<false>(sums, rows, word[0], weights);
      AddWideWord<false>(sums, rows, word[1], weights + kStep);
      word += 2;
      weights += 2 * kStep;
    }
    if constexpr (kMethod == Method::kSplit || kMethod == Method::kSplitChained) {
      for (const int32_t word : std::span(panel.extra_words, panel.extras)) {
        AddWords<1>(sums, rows, gemm.word_offsets + word, weights, hn::Set(ShortTag(), 1));
        weights += kStep;
      }
    }
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      if (row > 0 && first + row >= end) break;
      HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
        if (gemm.row_sums == nullptr) break;
        sums[row][i] = hn::NegMulAdd(hn::Set(IntTag(), gemm.row_sums[first + row]),
                                     hn::LoadU(IntTag(), panel.zeros + i * kLanes), sums[row][i]);
      }
      writer.Store(sums[row][0], sums[row][kVectors - 1],
                   static_cast<char*>(gemm.out) + (first + row) * out_bytes);
    }
  }
  return large;
}

template <int kVectors, Method kMethod>
void MultiplyRows(const BytePanelGemm& gemm) {
  constexpr int kRows = kMethod == Method::kWide ? kWideTileRows : kTileRows;
  const int64_t count = gemm.rows.count;
  const int64_t tiled = TiledRows(count, kRows);
  const int32_t* large = gemm.large_words;
  if (tiled > 0) large = MultiplyTiles<kRows, kVectors, kMethod>(gemm, 0, tiled, large);
  if (tiled < count) MultiplyTiles<1, kVectors, kMethod>(gemm, tiled, count, large);
}

template <int kVectors>
void MultiplyColumns(const BytePanelGemm& gemm) {
  if constexpr (kSaturates) {
    if (gemm.panel.whole) {
      if (gemm.large_words == nullptr) return MultiplyRows<kVectors, Method::kWide>(gemm);
      return gemm.rows_chained ? MultiplyRows<kVectors, Method::kCheckedChained>(gemm)
                               : MultiplyRows<kVectors, Method::kChecked>(gemm);
    }
    if (gemm.panel.chained) return MultiplyRows<kVectors, Method::kSplitChained>(gemm);
  }
  MultiplyRows<kVectors, Method::kSplit>(gemm);
}

// Appends the large pairs of words of one tile, and then the number of words.
HWY_INLINE int32_t* FindInTile(const BytePanelGemm& gemm, int64_t first, int64_t end,
                               int64_t run_words, int32_t* list) {
  // A sum in 16 bits adds two bytes, or four if chained, each times at most 128.
  constexpr int16_t kSafeSum = 256;
  const hn::Repartition<uint64_t, Tag> pair_tag;
  const uint8_t* rows[kTileRows];
  for (int row = 0; row < kTileRows; ++row) {
    rows[row] = gemm.rows.data + OffsetOf(gemm.rows, std::min(first + row, end - 1));
  }
  for (int64_t run = 0; run < gemm.words; run += run_words) {
    for (int64_t word = run; word < run + run_words; word += kLanes) {
      const int64_t pairs = (run + run_words - word) / 2;
      auto largest = hn::Zero(ShortTag());
      HWY_UNROLL(8) for (const uint8_t* const row : rows) {
        const uint8_t* const from = row + gemm.word_offsets[word];
        const hn::DFromV<Activations> tag;
        const Activations bytes =
            2 * pairs >= kLanes
                ? hn::LoadU(tag, from)
                : hn::BitCast(tag,
                              hn::LoadN(pair_tag, reinterpret_cast<const uint64_t*>(from), pairs));
        const auto sums = hn::SatWidenMulPairwiseAdd(ShortTag(), bytes, hn::Set(WeightTag(), 1));
        const auto next = hn::BitCast(ShortTag(), hn::ShiftRight<32>(hn::BitCast(pair_tag, sums)));
        largest = hn::Max(largest, gemm.rows_chained ? hn::Add(sums, next) : sums);
      }
      const auto over = hn::VecFromMask(ShortTag(), hn::Gt(largest, hn::Set(ShortTag(), kSafeSum)));
      uint64_t bits =
          hn::BitsFromMask(pair_tag, hn::Ne(hn::BitCast(pair_tag, over), hn::Zero(pair_tag)));
      for (; bits != 0; bits &= bits - 1) {
        *list++ = static_cast<int32_t>(word) + 2 * std::countr_zero(bits);
      }
    }
  }
  *list++ = static_cast<int32_t>(gemm.words);
  return list;
}

}  // namespace

bool Saturates() { return kSaturates; }

void BytePanelLoop(const BytePanelGemm& gemm) {
  gemm.columns <= kLanes ? MultiplyColumns<1>(gemm) : MultiplyColumns<2>(gemm);
}

bool FindLoop(const BytePanelGemm& gemm, int64_t run_words, int32_t* list) {
  const int64_t tiled = TiledRows(gemm.rows.count, kTileRows);
  int32_t* next = list;
  int64_t tiles = 0;
  for (int64_t first = 0; first < tiled; first += kTileRows) {
    next = FindInTile(gemm, first, tiled, run_words, next);
    ++tiles;
    if (next - list > tiles + tiles * gemm.words / kWordsForEachLarge + gemm.words / 4 + 4)
      return false;
  }
  if (tiled == gemm.rows.count) return true;
  const int32_t* const end = FindInTile(gemm, tiled, tiled + 1, run_words, next);
  return tiles > 0 || end - list <= 1 + gemm.words / kWordsForEachLarge;
}

void WidenLoop(const uint8_t* in, int64_t words, uint8_t* out) {
  const hn::Rebind<uint8_t, ShortTag> tag;
  constexpr int64_t kBytes = hn::MaxLanes(tag);
  const int64_t count = words * kWordBytes;
  for (int64_t i = 0; i < count; i += kBytes) {
    const auto bytes =
        i + kBytes <= count ? hn::LoadU(tag, in + i) : hn::LoadN(tag, in + i, count - i);
    hn::StoreU(hn::PromoteTo(ShortTag(), hn::Per4LaneBlockShuffle<3, 1, 2, 0>(bytes)), ShortTag(),
               reinterpret_cast<int16_t*>(out) + i);
  }
}

void FinishLoop(const float* sums, int64_t rows, int64_t columns, const SumStage& stage,
                void* out) {
  const int64_t size = stage.element_bytes();
  for (int64_t column = 0; column < columns; column += 2 * kLanes) {
    const SumWriter writer(stage.AtColumn(column), std::min(2 * kLanes, columns - column));
    for (int64_t at = column; at < rows * columns; at += columns) {
      const auto sum = [&](int i) OPSERVE_INLINE {
        return hn::Add(hn::ConvertInRangeTo(IntTag(), writer.Load(Tag(), sums + at, i)),
                       writer.bias(i));
      };
      writer.Store(sum(0), sum(1), static_cast<char*>(out) + at * size);
    }
  }
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(Saturates);
HWY_EXPORT(BytePanelLoop);
HWY_EXPORT(FindLoop);
HWY_EXPORT(WidenLoop);
HWY_EXPORT(FinishLoop);

bool ByteProductsSaturate() { return HWY_DYNAMIC_DISPATCH(Saturates)(); }

void MultiplyBytePanel(const BytePanelGemm& gemm) { HWY_DYNAMIC_DISPATCH(BytePanelLoop)(gemm); }

bool FindLargeWords(const BytePanelGemm& gemm, int64_t run_words, int32_t* list) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(gemm, run_words, list);
}

void WidenWords(const uint8_t* in, int64_t words, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(WidenLoop)(in, words, out);
}

void FinishSums(const float* sums, int64_t rows, int64_t columns, const SumStage& stage,
                void* out) {
  HWY_DYNAMIC_DISPATCH(FinishLoop)(sums, rows, columns, stage, out);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
