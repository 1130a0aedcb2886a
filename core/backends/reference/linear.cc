// Convolutions and matrix products. The tuner runs these once per problem, so they work on
// operands widened into scratch, in loops that the compiler can vectorise.

#include <algorithm>

#include "core/backends/reference/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/interruption.h"
#include "core/kernel/parallel.h"
#include "core/ops/conv.h"
#include "core/ops/matmul.h"

namespace opserve::reference {
namespace {

// Room for the first two inputs in double precision, and for `sums` sums per thread.
size_t WidenedBytes(const Problem& problem, int64_t sums) {
  return sizeof(double) *
         (problem.input(0).elements() + problem.input(1).elements() + sums * MaxThreads());
}

// Writes a tensor row-major in `shape`, reading it with `strides`. Returns where it ends.
template <typename T>
T* Widen(const Reader& reader, const Shape& shape, const Shape& strides, T* target) {
  const int64_t columns = shape.back();
  const int64_t count = Product(shape);
  if (count == 0) return target;
  ParallelFor(count / columns, count > 4096, [&](int64_t row) {
    const int64_t start = StridedOffset(row * columns, shape, strides);
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t offset = start + column * strides.back();
      if constexpr (std::is_integral_v<T>) {
        target[row * columns + column] = reader.Int(offset);
      } else {
        target[row * columns + column] = reader.Float(offset);
      }
    }
  });
  return target + count;
}

// Tap `k` joins position p of the strided image with p * stride + shift of the other. The strided
// image is a convolution's output, and a transposed convolution's input.
struct TapRange {
  TapRange(const WindowAxis& axis, int64_t k, bool transposed)
      : shift(k * axis.dilation - axis.pad_before),
        begin(std::max<int64_t>(CeilDiv(-shift, axis.stride), 0)),
        end(std::min(CeilDiv((transposed ? axis.output : axis.input) - shift, axis.stride),
                     transposed ? axis.input : axis.output)) {}

  int64_t shift;
  int64_t begin;
  int64_t end;
};

// Adds one input channel, through one kernel, to one output channel.
void AddChannel(const ConvParams& conv, const double* image, const double* kernel, double* sums) {
  const auto& [down, across] = conv.window;
  for (int64_t kx = 0; kx < across.kernel; ++kx) {
    const TapRange columns(across, kx, conv.transposed);
    for (int64_t ky = 0; ky < down.kernel; ++ky) {
      const TapRange rows(down, ky, conv.transposed);
      const double weight = kernel[ky * across.kernel + kx];
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        const int64_t other_y = y * down.stride + rows.shift;
        const double* in = image + (conv.transposed ? y : other_y) * across.input;
        double* out = sums + (conv.transposed ? other_y : y) * across.output;
        if (conv.transposed) {
          for (int64_t x = columns.begin; x < columns.end; ++x) {
            out[x * across.stride + columns.shift] += weight * in[x];
          }
        } else {
          for (int64_t x = columns.begin; x < columns.end; ++x) {
            out[x] += weight * in[x * across.stride + columns.shift];
          }
        }
      }
    }
  }
}

size_t ConvScratch(const Problem& problem) {
  return WidenedBytes(problem, ProductAfter(problem.output().shape, 1));
}

absl::Status Conv(const Problem& problem, const KernelArgs& args) {
  const ConvParams conv(problem);
  const auto widen = [&](size_t input, double* target) {
    const Shape& shape = problem.input(input).shape;
    return Widen(Reader(problem, args, input), shape, RowMajorStrides(shape), target);
  };
  auto* const images = static_cast<double*>(args.scratch);
  double* const filter = widen(0, images);
  double* const all_sums = widen(1, filter);
  const int64_t in_pixels = ProductAfter(problem.input(0).shape, 1);
  const int64_t taps = ProductAfter(problem.input(1).shape, 1);
  const int64_t out_pixels = ProductAfter(problem.output().shape, 1);
  const int64_t channels = conv.groups * conv.group_outputs;
  const Writer out(problem, args);
  const int64_t operations = conv.group_inputs * taps * (conv.transposed ? in_pixels : out_pixels);
  return InterruptibleFor(conv.batch * channels, operations, [&](int64_t plane) {
    const int64_t channel = plane % channels;
    const int64_t first_input = channel / conv.group_outputs * conv.group_inputs;
    const int64_t first_plane = plane / conv.group_outputs * conv.group_inputs;
    double* const sums = all_sums + ThreadIndex() * out_pixels;
    std::fill_n(sums, out_pixels,
                conv.bias < 0 ? 0 : Reader(problem, args, conv.bias).Float(channel));
    for (int64_t i = 0; i < conv.group_inputs; ++i) {
      const int64_t kernel =
          conv.transposed ? (first_input + i) * conv.group_outputs + channel % conv.group_outputs
                          : channel * conv.group_inputs + i;
      AddChannel(conv, images + (first_plane + i) * in_pixels, filter + kernel * taps, sums);
    }
    for (int64_t i = 0; i < out_pixels; ++i) out.SetFloat(plane * out_pixels + i, sums[i]);
  });
}

size_t MatmulScratch(const Problem& problem) {
  return WidenedBytes(problem, problem.output().shape.back());
}

// T is double, or uint64_t for integers, which wrap.
template <typename T>
absl::Status Matmul(const Problem& problem, const KernelArgs& args) {
  const MatmulParams matmul(problem);
  T* const x = static_cast<T*>(args.scratch);
  T* const y = Widen(Reader(problem, args, 0), matmul.x.shape, matmul.x.strides, x);
  T* const all_sums = Widen(Reader(problem, args, 1), matmul.y.shape, matmul.y.strides, y);
  const Shape& shape = problem.output().shape;
  const int64_t columns = shape.back();
  const int64_t depth = matmul.x.shape.back();
  const Shape x_strides = BroadcastStrides(matmul.x.shape);
  Shape y_strides = BroadcastStrides(matmul.y.shape);
  y_strides[shape.size() - 2] = 0;
  const Writer out(problem, args);
  return InterruptibleFor(Product(shape) / columns, depth * columns, [&](int64_t row) {
    const T* const a = x + StridedOffset(row * columns, shape, x_strides);
    const T* const b = y + StridedOffset(row * columns, shape, y_strides);
    T* const sums = all_sums + ThreadIndex() * columns;
    std::fill_n(sums, columns, 0);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) sums[j] += a[k] * b[k * columns + j];
    }
    for (int64_t j = 0; j < columns; ++j) {
      if constexpr (std::is_integral_v<T>) {
        out.SetInt(row * columns + j, static_cast<int64_t>(sums[j]));
      } else {
        out.SetFloat(row * columns + j, sums[j]);
      }
    }
  });
}

}  // namespace

void RegisterLinearKernels(KernelRegistry& registry) {
  Register(registry, "conv2d", kFloatDTypes, Conv, ConvScratch);
  Register(registry, "conv2d_transpose", kFloatDTypes, Conv, ConvScratch);
  Register(registry, "matmul_v2", kFloatDTypes, Matmul<double>, MatmulScratch);
  Register(registry, "narrow_matmul", std::span(kFloatDTypes).first(1), Matmul<double>,
           MatmulScratch);
  Register(registry, "matmul_v2", kNumberDTypes.subspan(kFloatDTypes.size()), Matmul<uint64_t>,
           MatmulScratch);
}

}  // namespace opserve::reference
