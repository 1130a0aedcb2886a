#include "core/backends/cuda/providers/gemm_plan.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace opserve::cuda {
namespace {

constexpr int64_t kMaxCalls = 4096;

// A dimension of the batch, with each matrix's stride along it.
struct Axis {
  int64_t size = 1;
  int64_t left = 0;
  int64_t right = 0;
  int64_t out = 0;

  bool Continues(const Axis& inner) const {
    return left == inner.left * inner.size && right == inner.right * inner.size &&
           out == inner.out * inner.size;
  }
};

Axis AxisOf(const BatchedMatmul& product, size_t index, int64_t size) {
  return {size, product.left.strides[index], product.right.strides[index],
          product.out.strides[index]};
}

// The batch's dimensions from the innermost on, with those merged that lie end to end.
std::vector<Axis> MergedAxes(const BatchedMatmul& product) {
  std::vector<Axis> axes;
  for (size_t i = product.batch.size(); i-- > 0;) {
    const Axis axis = AxisOf(product, i, product.batch[i]);
    if (axis.size == 1) continue;
    if (!axes.empty() && axis.Continues(axes.back())) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// A row-major matrix is its own transpose in column-major order.
Gemm::Matrix Transpose(const BatchedMatmul::Matrix& matrix, int64_t rows, int64_t columns,
                       int64_t batch_stride) {
  const size_t rank = matrix.strides.size();
  if (matrix.transposed) return {rows, columns, matrix.strides[rank - 1], batch_stride, true};
  return {columns, rows, matrix.strides[rank - 2], batch_stride};
}

}  // namespace

std::optional<GemmPlan> PlanGemm(const BatchedMatmul& product) {
  std::vector<Axis> axes = MergedAxes(product);
  // Matrices that lie below each other and share their right factor are one taller matrix.
  Axis rows = AxisOf(product, product.batch.size(), product.m);
  rows.right = 0;
  if (!axes.empty() && !product.left.transposed && axes.front().Continues(rows)) {
    rows.size *= axes.front().size;
    axes.erase(axes.begin());
  }
  Axis batch;
  if (!axes.empty()) {
    const auto longest = std::ranges::max_element(axes, {}, &Axis::size);
    batch = *longest;
    axes.erase(longest);
  }
  // The result's transpose is right's transpose times left's.
  GemmPlan plan{{.dtype = product.dtype,
                 .math = product.math,
                 .batch = batch.size,
                 .a = Transpose(product.right, product.k, product.n, batch.right),
                 .b = Transpose(product.left, rows.size, product.k, batch.left),
                 .d = Transpose(product.out, rows.size, product.n, batch.out)}};
  const int64_t largest = std::max({batch.size, rows.size, product.n, product.k,
                                    plan.gemm.a.leading, plan.gemm.b.leading, plan.gemm.d.leading});
  int64_t calls = 1;
  for (const Axis& axis : axes) calls *= axis.size;
  if (largest > std::numeric_limits<int32_t>::max() || calls > kMaxCalls) return std::nullopt;

  const size_t size = SizeOf(product.dtype);
  size_t alignment = kAlignment;
  for (int64_t call = 0; call < calls; ++call) {
    GemmPlan::Offsets at{product.left.offset * size, product.right.offset * size,
                         product.out.offset * size};
    int64_t rest = call;
    for (const Axis& axis : axes) {
      const size_t step = rest % axis.size * size;
      at = {at.left + step * axis.left, at.right + step * axis.right, at.out + step * axis.out};
      rest /= axis.size;
    }
    alignment = std::gcd(alignment, at.left | at.right | at.out);
    plan.calls.push_back(at);
  }
  plan.gemm.alignment = alignment;
  return plan;
}

void AddGemmCalls(const GemmPlan& plan, const std::shared_ptr<const Kernel>& gemm,
                  const GemmAddresses& addresses, Sequence& sequence) {
  for (const GemmPlan::Offsets& at : plan.calls) {
    std::vector<Address> inputs = {addresses.right.Plus(at.right), addresses.left.Plus(at.left)};
    if (addresses.bias) inputs.push_back(*addresses.bias);
    if (addresses.addend) inputs.push_back(addresses.addend->Plus(at.out));
    sequence.Add(gemm, std::move(inputs), addresses.out.Plus(at.out));
  }
}

}  // namespace opserve::cuda
