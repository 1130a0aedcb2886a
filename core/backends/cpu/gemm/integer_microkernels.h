#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_

#include <array>
#include <cstdint>
#include <span>

#include "core/backends/cpu/gemm/microkernels.h"

// The innermost loops of products of bytes. Activations are unsigned, weights are signed, and four
// of each that are next to each other along the depth are a word.
//
// Without VNNI, x86 multiplies bytes with an instruction that adds two products in 16 bits, and
// saturates. We use it only where one of the two factors rules that out:
//
// - Split weights are a main part that is small enough for any activations, and extra words that
//   hold the rest. Weights with one scale for the whole tensor need few of those.
// - Whole weights rely on the activations, which are checked as they come. After a ReLU nearly all
//   are small. Those that are not are multiplied in 16-bit lanes.

namespace opserve::gemm {

inline constexpr int64_t kWordBytes = 4;

// Whether this CPU needs that care.
bool ByteProductsSaturate();

// How sums become elements of the output, as in QuantizedParams. The pointers start at the first
// column of a call.
struct SumStage {
  enum class Output : uint8_t { kInt32, kFloat32, kBytes };

  Output output = Output::kInt32;
  const int32_t* bias = nullptr;
  const float* scale = nullptr;
  bool scale_by_column = false;
  // For unsigned bytes. `flip` then makes them signed, if it is not 0.
  int zero = 0;
  int low = 0;
  int high = 0;
  uint8_t flip = 0;

  SumStage AtColumn(int64_t column) const {
    SumStage moved = *this;
    if (bias != nullptr) moved.bias += column;
    if (scale_by_column) moved.scale += column;
    return moved;
  }
  int64_t element_bytes() const { return output == Output::kBytes ? 1 : 4; }
};

using ByteRows = RowsOf<uint8_t>;

// The packed weights of at most two vectors of columns.
struct BytePanel {
  std::span<const float> weights;        // Whole vectors for each word, and then each extra word.
  std::span<const int32_t> extra_words;  // The word that each extra one belongs to.
  bool whole;
  bool chained;  // The sum of two main words fits 16 bits too.
  // Whole vectors: each column's sum of weights less their zero point, and that zero point.
  const int32_t* sums;
  const int32_t* zeros;
};

struct BytePanelGemm {
  ByteRows rows;
  std::span<const Run> runs;    // Each has whole words.
  const int32_t* word_offsets;  // The same, word by word.
  int64_t words;                // An even number.
  // Only where products do not saturate may there be a second. Both then have two vectors.
  std::array<BytePanel, 2> panels;
  int64_t columns;
  int32_t row_zero;
  const int32_t* row_sums;  // Null if the weights' zero points are all 0.
  SumStage stage;
  void* out;
  int64_t out_stride;               // In elements.
  std::span<const float> prefetch;  // As in PanelGemm.
  // For whole weights, what FindLargeWords gave. If this is null, `rows.data` is from WidenWords.
  const int32_t* large_words;
  bool rows_chained;  // Words count as large unless the sum of two fits 16 bits.
};
void MultiplyBytePanel(const BytePanelGemm& gemm);

// Lists the words whose products with whole weights could saturate. Returns false if there are so
// many that WidenWords is better. Each run of words lies side by side, and has an even length.
bool FindLargeWords(const BytePanelGemm& gemm, int64_t run_words, int32_t* list);
inline constexpr int64_t kWordsForEachLarge = 12;
constexpr int64_t MaxLargeWords(int64_t rows, int64_t words) {
  return (rows / 4 + 2) * (words / kWordsForEachLarge + 2) + words + 8;
}

// Gives each byte 16 bits. May write up to a vector past the end.
void WidenWords(const uint8_t* in, int64_t words, uint8_t* out);

// One output line of a channels-last depthwise convolution with a square window. Only for a CPU on
// which products of bytes do not saturate.
struct ByteDepthwiseLine {
  static constexpr int kMaxSide = 5;

  std::array<const uint8_t*, kMaxSide> lines;  // Those in the padding hold `zero`.
  int64_t side;                                // 3 or 5.
  int64_t stride;                              // 1 or 2.
  int64_t pad_before;
  int64_t in_width;
  int64_t out_width;
  int64_t channels;
  uint8_t zero;
  uint8_t flip;  // Makes the input unsigned.
  // For each four vectors of channels: their sums, and then each column of the window as words.
  const float* weights;
  SumStage stage;
  void* out;
};
void ConvolveByteDepthwise(const ByteDepthwiseLine& line);

// Stores sums in rows that are `columns` long. Floats must hold them exactly.
void FinishSums(const Rows& sums, int64_t columns, const SumStage& stage, void* out);
void FinishSums(const RowsOf<int32_t>& sums, int64_t columns, const SumStage& stage, void* out);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_
