#ifndef OPSERVE_CORE_BACKENDS_CPU_GEMM_MICROKERNELS_H_
#define OPSERVE_CORE_BACKENDS_CPU_GEMM_MICROKERNELS_H_

#include <cstdint>
#include <span>

#include "core/tensor/dtype.h"

namespace opserve::gemm {

// The innermost loops, in the widest instructions that the CPU has.

// How many floats a vector holds.
int64_t VectorLanes();

// The most rows in a tile of sums that is this many vectors wide. The registers set the limit.
int TileRows(int vectors);

// Copies a line of `channels` planes, which lie `plane` apart, to one with its channels last.
void Interleave(const float* in, int64_t plane, int64_t channels, int64_t pixels, float* out);

// A matrix of which one stride is 1.
struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Copies a matrix to aligned rows that lie `width` apart, and pads each to whole vectors with
// zeros.
void CopyBlock(const StridedMatrix& in, int64_t rows, int64_t columns, float* out, int64_t width);

// An activation that is cheap enough to apply in registers.
struct Activation {
  enum class Kind : uint8_t { kNone, kRelu, kClip, kHardSwish };

  Kind kind = Kind::kNone;
  float alpha = 0;  // As those of Pointwise.
  float beta = 0;
};

// The part of an op's epilogue that a microkernel applies in registers, in this order, before it
// stores a tile. A step with a null pointer is skipped.
struct TileEpilogue {
  const float* bias = nullptr;      // One value per column.
  const float* residual = nullptr;  // Laid out as the output.
  Activation activation;

  TileEpilogue AtColumn(int64_t column) const {
    return {bias == nullptr ? nullptr : bias + column,
            residual == nullptr ? nullptr : residual + column, activation};
  }
};

// The rows of a GEMM's left matrix. Row i starts at offsets[i] or, without those, at i * stride.
template <typename Element>
struct RowsOf {
  const Element* At(int64_t row) const {
    return data + (offsets != nullptr ? offsets[row] : row * stride);
  }

  const Element* data;
  int64_t count;
  int64_t stride;
  const int64_t* offsets = nullptr;
};
using Rows = RowsOf<float>;

// A contiguous part of each row. In a convolution, a row has one run for each line of the window.
struct Run {
  int64_t offset;
  int64_t length;
};

// An element of a rounded row stands for (element - zero) * scale.
struct RowScale {
  float scale;
  float zero;
};

// out = epilogue(rows x weights), for a panel of at most three vectors of columns, or for two
// panels of two vectors each.
struct PanelGemm {
  Rows rows;
  std::span<const Run> runs;
  const void* weights;  // For each element of the runs, the columns in whole vectors.
  int64_t columns;
  float* out;
  int64_t out_stride;
  bool accumulate;  // Add to what `out` already holds.
  TileEpilogue epilogue;
  std::span<const float> prefetch;       // Brought into the cache during the computation.
  DType weight_type = DType::kFloat32;   // Or a half type, which is widened in registers.
  const RowScale* row_scales = nullptr;  // Only for MultiplyRoundedPanel.
  int64_t panel_stride = 0;  // In floats, to the second panel. `prefetch` has a second too.
};
void MultiplyPanel(const PanelGemm& gemm);

// Likewise for rounded factors. Each element of the rows and of the weights is two int16 or four
// bytes. A panel begins with a row of floats, which are the columns' scales. For bytes, a second
// row has each column's sum.
void MultiplyRoundedPanel(const PanelGemm& gemm);

// Rounding to int16 scales a row or a column by its Euclidean length, and not by its largest
// element. A dot product is at most the product of the two lengths, so no sum can leave 32 bits
// whatever the data are, and an outlier costs the other elements few digits. Rounding adds at most
// 16 to a length.
inline constexpr int64_t kMaxInt16Depth = 1024;
inline constexpr double kRoundedRowLength = 32700;
inline constexpr double kRoundedColumnLength = 65000;

// Joins the runs of each row and rounds them to `type`, which is int16 or int8. Bytes span the
// range of their row. The results lie `stride` floats apart, and each needs a vector to spare. A
// row that is not finite gets the scale NaN.
void RoundRows(const Rows& rows, std::span<const Run> runs, DType type, float* out, int64_t stride,
               RowScale* scales);

// One output line of a channels-last depthwise convolution with at least VectorLanes() channels.
struct DepthwiseLine {
  std::span<const float* const> lines;  // One for each line of the window; null in the padding.
  int64_t kernel_width;                 // 3, 5 or 7.
  int64_t stride;                       // 1 or 2.
  int64_t pad_before;
  int64_t in_width;
  int64_t out_width;
  int64_t channels;
  // The taps of each vector of channels. The last vector ends on the last channel.
  const float* weights;
  TileEpilogue epilogue;  // Without a residual.
  float* out;
  std::span<const float> prefetch;  // Brought into the cache during the computation.
};
void ConvolveDepthwise(const DepthwiseLine& line);

// The outputs of one Winograd tile: 2x2, 4x2, 4x4 or 6x6. It reads two more pixels each way.
struct TileShape {
  int height;
  int width;

  int points() const { return (height + 2) * (width + 2); }
};

// The transforms take at least a vector of channels. In the transformed domain a point's channels
// lie side by side, and the points `stride` apart.

// `pixels` has a pointer for each pixel that the tile reads.
void TransformInput(TileShape tile, const float* const* pixels, int64_t channels, float* out,
                    int64_t stride);

// `taps` is [3, 3, channels].
void TransformFilter(TileShape tile, const float* taps, int64_t channels, float* out,
                     int64_t stride);

struct OutputTile {
  const float* in;
  int64_t stride;
  int64_t channels;
  int64_t lines;  // The part of the tile that lies in the image.
  int64_t pixels;
  float* out;
  int64_t line_stride;
  int64_t pixel_stride;
  TileEpilogue epilogue;
  // For the accuracy check, the magnitudes of points and of outputs before the epilogue are
  // multiplied by their channel's scale.
  const float* scales;
  float max_point;  // The limit on a point's magnitude.
  float max_ratio;  // The limit on a point over any pixel's sum of output magnitudes.
};
// Returns false if a point exceeds a limit or an output is not finite. The caller must then compute
// the tile in another way.
[[nodiscard]] bool TransformOutput(TileShape tile, const OutputTile& output);

}  // namespace opserve::gemm

#endif  // OPSERVE_CORE_BACKENDS_CPU_GEMM_MICROKERNELS_H_
