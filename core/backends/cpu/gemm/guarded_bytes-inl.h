// Products of bytes on x86 without VNNI, in the ways that integer_microkernels.h describes. Highway
// includes it once for each instruction set.
#if defined(OPSERVE_CORE_BACKENDS_CPU_GEMM_GUARDED_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CORE_BACKENDS_CPU_GEMM_GUARDED_BYTES_INL_H_
#undef OPSERVE_CORE_BACKENDS_CPU_GEMM_GUARDED_BYTES_INL_H_
#else
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_GUARDED_BYTES_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "core/backends/cpu/gemm/integer_microkernels.h"
#include "core/backends/cpu/gemm/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {

enum class Guard : uint8_t { kSplit, kSplitChained, kChecked, kCheckedChained, kWide };

inline constexpr int kGuardedRows = HWY_TARGET <= HWY_AVX3 ? 8 : 4;
inline constexpr int64_t kVectorBytes = kLanes * kWordBytes;

// sum += the products of two words, whose sum fits 16 bits.
HWY_INLINE void AddChained(Vec& sum, const Vec (&x)[2], const Vec (&w)[2]) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  Vec pairs;
  Vec more;
  asm volatile(
      "vpmaddubsw %4, %3, %1\n vpmaddubsw %6, %5, %2\n vpaddw %2, %1, %1\n"
      "vpmaddwd %7, %1, %1\n vpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(pairs.raw), "=&v"(more.raw)
      : "v"(x[0].raw), "v"(w[0].raw), "v"(x[1].raw), "v"(w[1].raw), "m"(kOnes));
#else
  for (int i = 0; i < 2; ++i) AddProduct<ByteQuad>(sum, x[i], w[i]);
#endif
}

template <int kWords, int kRows, int kVectors>
HWY_INLINE void AddWords(Vec (&sums)[kRows][kVectors], const uint8_t* const (&rows)[kRows],
                         const int32_t* offsets, const float* weights) {
  Vec right[kVectors][kWords];
  int64_t at[kWords];
  HWY_UNROLL(2) for (int word = 0; word < kWords; ++word) {
    at[word] = offsets[word];
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      right[i][word] = hn::Load(Tag(), weights + (word * kVectors + i) * kLanes);
    }
  }
  HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
    Vec left[kWords];
    HWY_UNROLL(2) for (int word = 0; word < kWords; ++word) {
      left[word] = Broadcast(rows[row] + at[word]);
    }
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      if constexpr (kWords == 2) {
        AddChained(sums[row][i], left, right[i]);
      } else {
        AddProduct<ByteQuad>(sums[row][i], left[0], right[i][0]);
      }
    }
  }
}

// One word in 16-bit lanes: first its even bytes and then its odd ones.
template <bool kWidened, int kRows, int kVectors>
HWY_INLINE void AddWideWord(Vec (&sums)[kRows][kVectors], const uint8_t* const (&rows)[kRows],
                            int64_t at, const float* weights) {
  HWY_UNROLL(2) for (int odd = 0; odd < 2; ++odd) {
    const auto take = [odd](auto tag, Vec word) OPSERVE_INLINE {
      const auto pairs = hn::BitCast(tag, word);
      return hn::BitCast(Tag(), hn::ShiftRight<8>(odd != 0 ? pairs : hn::ShiftLeft<8>(pairs)));
    };
    Vec right[kVectors];
    HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
      right[i] = take(ShortTag(), hn::Load(Tag(), weights + i * kLanes));
    }
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      const Vec left = kWidened ? Broadcast(rows[row] + 2 * at + odd * kWordBytes)
                                : take(hn::RebindToUnsigned<ShortTag>(), Broadcast(rows[row] + at));
      HWY_UNROLL(2) for (int i = 0; i < kVectors; ++i) {
        AddProduct<Int16Pair>(sums[row][i], left, right[i]);
      }
    }
  }
}

// The `Products` of tiles-inl.h, for one panel.
template <Guard kGuard>
class GuardedProducts {
 public:
  static constexpr int MaxRowsOf(int /*vectors*/) {
    return kGuard == Guard::kWide ? MaxRows(2) : kGuardedRows;
  }

  explicit GuardedProducts(const BytePanelGemm& gemm)
      : gemm_(&gemm),
        large_(gemm.large_words),
        ahead_(reinterpret_cast<const char*>(gemm.prefetch.data())) {}

  // Each tile fetches its share of the next panel.
  void Begin(int64_t tiles) {
    pace_ = std::ssize(std::as_bytes(gemm_->prefetch)) / (tiles * gemm_->words / 2) + 1;
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Add(Vec (&sums)[kRows][kVectors], const uint8_t* const (&given)[kRows]) {
    constexpr int64_t kStep = kVectors * kLanes;
    constexpr bool kChecked = kGuard == Guard::kChecked || kGuard == Guard::kCheckedChained;
    const uint8_t* rows[kRows];
    HWY_UNROLL(8) for (int row = 0; row < kRows; ++row) {
      rows[row] = given[row] + (kGuard == Guard::kWide ? given[row] - gemm_->rows.data : 0);
    }
    const BytePanel& panel = gemm_->panels[0];
    const int32_t* const first_word = gemm_->word_offsets;
    const int32_t* const last_word = first_word + gemm_->words;
    const float* weights = panel.weights.data();
    for (const int32_t* word = first_word;;) {
      const int32_t* const stop = kChecked ? first_word + *large_++ : last_word;
      for (; word != stop; word += 2, weights += 2 * kStep, ahead_ += pace_) {
        __builtin_prefetch(ahead_, 0, 2);
        if constexpr (kRows == 1) __builtin_prefetch(ahead_ + kVectors * kVectorBytes, 0, 2);
        if constexpr (kGuard == Guard::kSplit || kGuard == Guard::kChecked) {
          AddWords<1>(sums, rows, word, weights);
          AddWords<1>(sums, rows, word + 1, weights + kStep);
        } else if constexpr (kGuard == Guard::kWide) {
          AddWideWord<true>(sums, rows, word[0], weights);
          AddWideWord<true>(sums, rows, word[1], weights + kStep);
        } else {
          AddWords<2>(sums, rows, word, weights);
        }
      }
      if (!kChecked || word == last_word) break;
      AddWideWord<false>(sums, rows, word[0], weights);
      AddWideWord<false>(sums, rows, word[1], weights + kStep);
      word += 2;
      weights += 2 * kStep;
    }
    if constexpr (kGuard == Guard::kSplit || kGuard == Guard::kSplitChained) {
      for (const int32_t word : panel.extra_words) {
        AddWords<1>(sums, rows, first_word + word, weights);
        weights += kStep;
      }
    }
  }

 private:
  const BytePanelGemm* gemm_;
  const int32_t* large_;
  const char* ahead_;
  int64_t pace_ = 0;
};

template <int kVectors>
HWY_INLINE void MultiplyGuarded(const BytePanelGemm& gemm, const auto& output) {
  const auto multiply = [&]<Guard kGuard>() HWY_ATTR {
    MultiplyRows<kVectors>(gemm.rows, GuardedProducts<kGuard>(gemm), output);
  };
  const BytePanel& panel = gemm.panels[0];
  if (!panel.whole && panel.chained) return multiply.template operator()<Guard::kSplitChained>();
  if (!panel.whole) return multiply.template operator()<Guard::kSplit>();
  if (gemm.large_words == nullptr) return multiply.template operator()<Guard::kWide>();
  if (gemm.rows_chained) return multiply.template operator()<Guard::kCheckedChained>();
  multiply.template operator()<Guard::kChecked>();
}

// Appends the large pairs of words of one tile, and then the number of words.
HWY_INLINE int32_t* FindInTile(const BytePanelGemm& gemm, int64_t first, int64_t end,
                               int64_t run_words, int32_t* list) {
  // A sum in 16 bits adds two bytes, or four if chained, each times at most 128.
  constexpr int16_t kSafeSum = 256;
  const hn::Repartition<uint64_t, Tag> pair_tag;
  const uint8_t* rows[kGuardedRows];
  for (int row = 0; row < kGuardedRows; ++row) {
    rows[row] = gemm.rows.At(std::min(first + row, end - 1));
  }
  for (int64_t run = 0; run < gemm.words; run += run_words) {
    for (int64_t word = run; word < run + run_words; word += kLanes) {
      const int64_t pairs = (run + run_words - word) / 2;
      auto largest = hn::Zero(ShortTag());
      HWY_UNROLL(8) for (const uint8_t* const row : rows) {
        const uint8_t* const from = row + gemm.word_offsets[word];
        const auto bytes =
            2 * pairs >= kLanes
                ? hn::LoadU(ByteTag(), from)
                : hn::BitCast(ByteTag(),
                              hn::LoadN(pair_tag, reinterpret_cast<const uint64_t*>(from), pairs));
        const auto sums = hn::SatWidenMulPairwiseAdd(ShortTag(), bytes,
                                                     hn::Set(hn::RebindToSigned<ByteTag>(), 1));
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

inline bool FindLoop(const BytePanelGemm& gemm, int64_t run_words, int32_t* list) {
  const TileSplit split(gemm.rows.count, kGuardedRows);
  // One bad tile at the start must not condemn the others.
  const int64_t slack = gemm.rows.count == 1 ? 0 : gemm.words / 4 + 4;
  int32_t* next = list;
  for (int64_t tiles = 1, first = 0; tiles <= split.tiles; ++tiles) {
    const int64_t end = first + split.height + (first < split.taller_rows ? 1 : 0);
    next = FindInTile(gemm, std::exchange(first, end), end, run_words, next);
    if (next - list > tiles + tiles * gemm.words / kWordsForEachLarge + slack) return false;
  }
  return true;
}

inline void WidenLoop(const uint8_t* in, int64_t words, uint8_t* out) {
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

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_GUARDED_BYTES_INL_H_
