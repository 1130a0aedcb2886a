// Up to four lines of a window are interleaved into words, so that one product of bytes takes a
// whole column of the window.

#include <algorithm>

#include "core/backends/cpu/gemm/integer_microkernels.h"

#define OPSERVE_WITH_VNNI
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/byte_depthwise_line.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/sum_writer-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

using Bytes = hn::Vec<ByteTag>;
constexpr int64_t kChannels = 4 * kLanes;

// One column of a window, for four vectors of channels.
template <int kSide>
struct Column {
  static constexpr int kWords = (kSide + 3) / 4;

  // load(i) gives the bytes of line i. The spare bytes of a word have weights of 0.
  HWY_INLINE void Interleave(const auto& load) {
    // Interleaving works within blocks of 16 bytes, and this order makes up for that.
    static constexpr auto kOrder = [] {
      std::array<int32_t, kLanes> order{};
      for (int i = 0; i < kLanes; ++i) order[i] = i % 4 * (kLanes / 4) + i / 4;
      return order;
    }();
    Bytes lines[4 * kWords];
    HWY_UNROLL(8) for (int i = 0; i < 4 * kWords; ++i) {
      lines[i] = i >= kSide
                     ? lines[i - 1]
                     : hn::BitCast(ByteTag(), hn::TableLookupLanes(
                                                  hn::BitCast(IntTag(), load(i)),
                                                  hn::SetTableIndices(IntTag(), kOrder.data())));
    }
    HWY_UNROLL(2) for (int word = 0; word < kWords; ++word) {
      HWY_UNROLL(2) for (int half = 0; half < 2; ++half) {
        const auto pairs = [&](int i) OPSERVE_INLINE {
          return hn::BitCast(ShortTag(),
                             half == 0 ? hn::InterleaveLower(ByteTag(), lines[i], lines[i + 1])
                                       : hn::InterleaveUpper(ByteTag(), lines[i], lines[i + 1]));
        };
        const auto first = pairs(4 * word);
        const auto second = pairs(4 * word + 2);
        words[word][2 * half] = hn::BitCast(Tag(), hn::InterleaveLower(ShortTag(), first, second));
        words[word][2 * half + 1] =
            hn::BitCast(Tag(), hn::InterleaveUpper(ShortTag(), first, second));
      }
    }
  }

  Vec words[kWords][4];
};

template <int kSide, int kStride, bool kWhole>
HWY_NOINLINE void ConvolveChannels(const ByteDepthwiseLine& given, int64_t first) {
  using Words = Column<kSide>;
  const ByteDepthwiseLine line = given;  // A local copy, so that stores cannot alias it.
  const int64_t count = kWhole ? kChannels : line.channels - first;
  const float* const weights = line.weights + first * (1 + kSide * Words::kWords);
  const SumStage stage = line.stage.AtColumn(first);
  const SumWriter<4> writer(stage, count);
  Vec start[4];
  HWY_UNROLL(4) for (int i = 0; i < 4; ++i) {
    const IntVec sums = hn::BitCast(IntTag(), hn::Load(Tag(), weights + i * kLanes));
    start[i] = hn::BitCast(Tag(), hn::NegMulAdd(hn::Set(IntTag(), line.zero ^ line.flip), sums,
                                                writer.Bias(stage, i)));
  }
  const Bytes flip = hn::Set(ByteTag(), line.flip);
  const Vec padding = hn::BitCast(Tag(), hn::Set(ByteTag(), line.zero ^ line.flip));
  int64_t x = -line.pad_before;
  const auto read = [&](Words& column) OPSERVE_INLINE {
    const int64_t at = x * line.channels + first;
    if (HWY_LIKELY(x >= 0 && x < line.in_width)) {
      column.Interleave([&](int i) OPSERVE_INLINE {
        const uint8_t* const from = line.lines[i] + at;
        return hn::Xor(kWhole ? hn::LoadU(ByteTag(), from) : hn::LoadN(ByteTag(), from, count),
                       flip);
      });
    } else {
      HWY_UNROLL(8)
      for (int i = 0; i < 4 * Words::kWords; ++i) column.words[i / 4][i % 4] = padding;
    }
    ++x;
  };
  Words window[kSide];
  HWY_UNROLL(4) for (int tap = kStride; tap < kSide; ++tap) read(window[tap]);
  char* out = static_cast<char*>(line.out) + first * stage.element_bytes();
  const int64_t out_stride = line.channels * stage.element_bytes();
  for (int64_t pixel = 0; pixel < line.out_width; ++pixel, out += out_stride) {
    Vec sums[1][4] = {{start[0], start[1], start[2], start[3]}};
    const float* next = weights + kChannels;
    HWY_UNROLL(5) for (int tap = 0; tap < kSide; ++tap) {
      if (tap + kStride >= kSide) read(window[tap]);
      HWY_UNROLL(8) for (int i = 0; i < 4 * Words::kWords; ++i, next += kLanes) {
        Vec& word = window[tap].words[i / 4][i % 4];
        if (tap + kStride < kSide) word = window[tap + kStride].words[i / 4][i % 4];
        AddProduct<ByteQuad>(sums[0][i % 4], word, hn::Load(Tag(), next));
      }
    }
    writer.Store(sums, out, 0);
  }
}

template <int kSide, int kStride>
void ConvolveLine(const ByteDepthwiseLine& line) {
  int64_t first = 0;
  for (; first + kChannels <= line.channels; first += kChannels) {
    ConvolveChannels<kSide, kStride, true>(line, first);
  }
  if (first < line.channels) ConvolveChannels<kSide, kStride, false>(line, first);
}

}  // namespace

void ByteDepthwiseLoop(const ByteDepthwiseLine& line) {
  if (line.side == 3) return line.stride == 1 ? ConvolveLine<3, 1>(line) : ConvolveLine<3, 2>(line);
  line.stride == 1 ? ConvolveLine<5, 1>(line) : ConvolveLine<5, 2>(line);
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(ByteDepthwiseLoop);

void ConvolveByteDepthwise(const ByteDepthwiseLine& line) {
  HWY_DYNAMIC_DISPATCH(ByteDepthwiseLoop)(line);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
