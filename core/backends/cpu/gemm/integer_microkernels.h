#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_

#include <cstdint>

// The innermost loops of products of bytes. Activations are unsigned, weights are signed, and four
// of each that are next to each other along the depth are a word.
//
// Without VNNI, x86 multiplies bytes with an instruction that adds two products in 16 bits, and
// saturates. So the weights are packed as a main part that is small enough never to saturate,
// whatever the activations, and extra words that hold the rest. Trained weights need few of those.

namespace opserve::gemm {

inline constexpr int64_t kWordBytes = 4;

// Whether this CPU needs the weights split in that way.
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

// Row i starts at offsets[i] or, without those, at i * stride.
struct ByteRows {
  const uint8_t* data;
  int64_t count;
  int64_t stride;
  const int64_t* offsets = nullptr;
};

// The packed weights of at most two vectors of columns.
struct BytePanel {
  const int8_t* weights;       // Whole vectors for each word, and then for each extra word.
  const int32_t* extra_words;  // The word that each extra one belongs to.
  int64_t extras;
  bool chained;  // The sum of two main words fits 16 bits too.
  // Whole vectors: each column's sum of weights less their zero point, and that zero point.
  const int32_t* sums;
  const int32_t* zeros;
};

struct BytePanelGemm {
  ByteRows rows;
  const int32_t* word_offsets;  // Where each word lies in a row.
  int64_t words;                // An even number.
  BytePanel panel;
  int64_t columns;
  int32_t row_zero;
  const int32_t* row_sums;  // Null if the weights' zero points are all 0.
  SumStage stage;
  void* out;
  int64_t out_stride;    // In elements.
  const void* prefetch;  // As long as this panel.
};
void MultiplyBytePanel(const BytePanelGemm& gemm);

// Stores `rows` of sums that are held exactly in floats.
void FinishSums(const float* sums, int64_t rows, int64_t columns, const SumStage& stage, void* out);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_INTEGER_MICROKERNELS_H_
