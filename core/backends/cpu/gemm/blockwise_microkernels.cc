#include "core/backends/cpu/gemm/blockwise_microkernels.h"

#include <utility>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/blockwise_microkernels.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<Tag>;
using Word = hn::Vec<WordTag>;

// Reads a panel block by block.
template <int kBits>
class BlockReader {
 public:
  static constexpr int kPerWord = 32 / kBits;

  explicit BlockReader(const BlockwisePanel& panel)
      : next_(panel.data), shares_(panel.shared_zero != nullptr) {
    zero_[0] = zero_[1] = Splat(shares_ ? *panel.shared_zero : 0);
  }

  HWY_INLINE void BeginBlock() {
    scale_ = std::exchange(next_, next_ + 2 * kLanes);
    if (shares_) return;
    for (Vec& zero : zero_) zero = hn::Load(Tag(), std::exchange(next_, next_ + kLanes));
  }

  HWY_INLINE Vec scale(int vector) const { return hn::Load(Tag(), scale_ + vector * kLanes); }

  // Calls use(position in the word, vector, the weights less their zero point).
  template <typename Use>
  HWY_INLINE void ReadWord(const Use& use) {
    constexpr int64_t kAhead = 512;
    __builtin_prefetch(next_ + kAhead);
    Word words[2];
    for (Word& word : words) {
      word = hn::BitCast(WordTag(), hn::Load(Tag(), std::exchange(next_, next_ + kLanes)));
    }
    HWY_UNROLL(8) for (int j = 0; j < kPerWord; ++j) {
      HWY_UNROLL(2) for (int i = 0; i < 2; ++i) {
        const Word low =
            j + 1 == kPerWord ? words[i] : hn::And(words[i], hn::Set(WordTag(), (1U << kBits) - 1));
        words[i] = hn::ShiftRight<kBits>(words[i]);
        use(j, i,
            hn::Sub(hn::ConvertTo(Tag(), hn::BitCast(hn::RebindToSigned<Tag>(), low)), zero_[i]));
      }
    }
  }

 private:
  Vec zero_[2];
  const float* next_;
  const float* scale_ = nullptr;
  bool shares_;
};

template <int kBits>
void MultiplyRow(const BlockwisePanel& panel, const float* row, int64_t blocks, float* out) {
  BlockReader<kBits> reader(panel);
  Vec totals[2] = {Splat(0), Splat(0)};
  for (; blocks > 0; --blocks) {
    reader.BeginBlock();
    // Two sums for each vector, since each addition waits for the one before.
    Vec sums[2][2] = {{Splat(0), Splat(0)}, {Splat(0), Splat(0)}};
    for (int64_t word = 0; word < panel.block_words; ++word, row += reader.kPerWord) {
      reader.ReadWord([&](int j, int i, Vec weights) OPSERVE_INLINE {
        Accumulate(sums[i][j % 2], hn::Set(Tag(), row[j]), weights);
      });
    }
    HWY_UNROLL(2) for (int i = 0; i < 2; ++i) {
      totals[i] = hn::MulAdd(hn::Add(sums[i][0], sums[i][1]), reader.scale(i), totals[i]);
    }
  }
  hn::StoreU(totals[0], Tag(), out);
  hn::StoreU(totals[1], Tag(), out + kLanes);
}

template <int kBits, int kVectors>
void Widen(const BlockwisePanel& panel, int64_t blocks, float* out) {
  BlockReader<kBits> reader(panel);
  for (; blocks > 0; --blocks) {
    reader.BeginBlock();
    const Vec scales[2] = {reader.scale(0), reader.scale(1)};
    for (int64_t word = 0; word < panel.block_words; ++word) {
      reader.ReadWord([&](int j, int i, Vec weights) OPSERVE_INLINE {
        if (i < kVectors)
          hn::Store(hn::Mul(weights, scales[i]), Tag(), out + (j * kVectors + i) * kLanes);
      });
      out += reader.kPerWord * kVectors * kLanes;
    }
  }
}

}  // namespace

void BlockwiseRowLoop(const BlockwisePanel& panel, const float* row, int64_t blocks, float* out) {
  (panel.bits == 4 ? MultiplyRow<4> : MultiplyRow<8>)(panel, row, blocks, out);
}

void WidenLoop(const BlockwisePanel& panel, int64_t blocks, int64_t vectors, float* out) {
  if (vectors == 1) return (panel.bits == 4 ? Widen<4, 1> : Widen<8, 1>)(panel, blocks, out);
  (panel.bits == 4 ? Widen<4, 2> : Widen<8, 2>)(panel, blocks, out);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(BlockwiseRowLoop);
HWY_EXPORT(WidenLoop);

void MultiplyBlockwiseRow(const BlockwisePanel& panel, const float* row, int64_t blocks,
                          float* out) {
  HWY_DYNAMIC_DISPATCH(BlockwiseRowLoop)(panel, row, blocks, out);
}

void WidenBlocks(const BlockwisePanel& panel, int64_t blocks, int64_t vectors, float* out) {
  HWY_DYNAMIC_DISPATCH(WidenLoop)(panel, blocks, vectors, out);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
