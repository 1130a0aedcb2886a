// X's zero point is subtracted when X is widened to 16 bits. Y's is not, so that packed weights do
// not depend on it. Instead, each row's sum times Y's zero point is subtracted from the result.

#include <algorithm>
#include <memory>
#include <vector>

#include "core/backends/cpu/simd/products.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/quantization.h"

namespace opserve::simd {
namespace {

// This many rows of X stay in the cache while the panels pass.
constexpr int64_t kBlockRows = 64;

// Calls `function` with a pointer of the right signedness.
template <typename Function>
void WithBytes(DType dtype, const void* data, const Function& function) {
  if (dtype == DType::kInt8) {
    function(static_cast<const int8_t*>(data));
  } else {
    function(static_cast<const uint8_t*>(data));
  }
}

// The zero points of one factor.
class ZeroPoints {
 public:
  ZeroPoints(const Problem& problem, size_t factor)
      : input_(factor + 2),
        dtype_(problem.input(factor).dtype),
        shape_(problem.input(factor).shape),
        strides_(BroadcastStrides(problem.input(input_).shape)),
        single_(problem.input(input_).elements() == 1) {}

  bool single() const { return single_; }

  int32_t At(const KernelArgs& args, int64_t element) const {
    return LoadInt(dtype_, args.inputs[input_], StridedOffset(element, shape_, strides_));
  }

 private:
  size_t input_;
  DType dtype_;
  Shape shape_;
  Shape strides_;
  bool single_;
};

class IntegerMatmul : public Kernel {
 public:
  explicit IntegerMatmul(const Problem& problem)
      : p_(problem),
        x_dtype_(problem.input(0).dtype),
        y_dtype_(problem.input(1).dtype),
        x_zeros_(problem, 0),
        y_zeros_(problem, 1),
        x_rows_(problem.input(0).elements() / p_.depth),
        y_matrices_(problem.input(1).elements() / p_.depth / p_.columns),
        pairs_(CeilDiv<int64_t>(p_.depth, 2)),
        panels_(CeilDiv(p_.columns, width_)) {
    // Against one matrix, a batch is one tall matrix.
    if (y_matrices_ == 1) {
      p_.rows = x_rows_;
      std::ranges::fill(p_.batch, 1);
    }
  }

  absl::Status PackWeights(const Tensor& y, const PrepareContext& context) {
    const auto fill = [&](void* target) {
      Pack(y.data(), static_cast<int16_t*>(target));
      return absl::OkStatus();
    };
    const std::string format = absl::StrCat("panels of ", width_, " from ", ToString(y.type()));
    ABSL_ASSIGN_OR_RETURN(packed_,
                          context.weights.Get(y, format, context.device, PackedBytes(), fill));
    return absl::OkStatus();
  }

  bool has_packed(size_t input) const override { return input == 1 && packed_ != nullptr; }

  size_t scratch_bytes() const override {
    return (x_rows_ + y_matrices_ * p_.columns) * sizeof(uint32_t) +
           x_rows_ * pairs_ * 2 * sizeof(int16_t) + (packed_ == nullptr ? PackedBytes() : 0);
  }

  absl::Status Run(const KernelArgs& args) const override {
    auto* row_sums = static_cast<uint32_t*>(args.scratch);
    uint32_t* y_zeros = row_sums + x_rows_;
    auto* x = reinterpret_cast<int16_t*>(y_zeros + y_matrices_ * p_.columns);
    auto* y = reinterpret_cast<int16_t*>(packed_.get());
    if (y == nullptr) {
      y = x + x_rows_ * pairs_ * 2;
      Pack(args.inputs[1], y);
    }
    Widen(args, x, row_sums);
    const bool shifted = ReadColumnZeros(args, y_zeros);
    const int64_t blocks = CeilDiv(p_.rows, kBlockRows);
    const int64_t matrices = Product(p_.batch);
    ParallelFor(matrices * blocks * panels_,
                matrices * p_.rows * p_.columns > kParallelElements / pairs_, [&](int64_t task) {
                  const int64_t matrix = task / panels_ / blocks;
                  const int64_t row = task / panels_ % blocks * kBlockRows;
                  const int64_t column = task % panels_ * width_;
                  const int64_t rows = std::min(kBlockRows, p_.rows - row);
                  const int64_t columns = std::min(width_, p_.columns - column);
                  const int64_t x_row = p_.MatrixOf(0, matrix) * p_.rows + row;
                  const int64_t y_matrix = p_.MatrixOf(1, matrix);
                  int32_t* out =
                      args.output<int32_t>() + (matrix * p_.rows + row) * p_.columns + column;
                  MultiplyPanel(x + x_row * pairs_ * 2, rows,
                                y + (y_matrix * panels_ * width_ + column) * pairs_ * 2, columns,
                                pairs_, out, p_.columns);
                  const uint32_t* zeros = y_zeros + y_matrix * p_.columns + column;
                  for (int64_t r = 0; shifted && r < rows; ++r, out += p_.columns) {
                    for (int64_t c = 0; c < columns; ++c) out[c] -= row_sums[x_row + r] * zeros[c];
                  }
                });
    return absl::OkStatus();
  }

 private:
  size_t PackedBytes() const {
    return y_matrices_ * panels_ * width_ * pairs_ * 2 * sizeof(int16_t);
  }

  void Pack(const void* data, int16_t* packed) const {
    const int64_t size = width_ * pairs_ * 2;
    WithBytes(y_dtype_, data, [&](const auto* y) {
      ParallelFor(y_matrices_ * panels_, y_matrices_ * panels_ * size > kParallelElements,
                  [&](int64_t panel) {
                    const int64_t first = panel % panels_ * width_;
                    const int64_t columns = std::min(width_, p_.columns - first);
                    std::fill_n(packed + panel * size, size, 0);
                    for (int64_t k = 0; k < p_.depth; ++k) {
                      const auto* in = y + (panel / panels_ * p_.depth + k) * p_.columns + first;
                      int16_t* out = packed + panel * size + k / 2 * width_ * 2 + k % 2;
                      for (int64_t c = 0; c < columns; ++c) out[2 * c] = +in[c];
                    }
                  });
    });
  }

  void Widen(const KernelArgs& args, int16_t* widened, uint32_t* row_sums) const {
    const int64_t depth = p_.depth;
    WithBytes(x_dtype_, args.inputs[0], [&](const auto* x) {
      ParallelFor(x_rows_, x_rows_ * depth > kParallelElements, [&](int64_t row) {
        const int32_t zero = x_zeros_.At(args, row * depth);
        int16_t* out = widened + row * pairs_ * 2;
        out[pairs_ * 2 - 1] = 0;
        uint32_t sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          out[k] = static_cast<int16_t>(x[row * depth + k] - zero);
          sum += out[k];
        }
        row_sums[row] = sum;
      });
    });
  }

  // Returns whether any is not 0.
  bool ReadColumnZeros(const KernelArgs& args, uint32_t* zeros) const {
    const int64_t count = y_matrices_ * p_.columns;
    if (y_zeros_.single()) {
      std::fill_n(zeros, count, y_zeros_.At(args, 0));
    } else {
      for (int64_t i = 0; i < count; ++i) {
        zeros[i] = y_zeros_.At(args, i / p_.columns * p_.depth * p_.columns + i % p_.columns);
      }
    }
    return std::any_of(zeros, zeros + count, [](uint32_t zero) { return zero != 0; });
  }

  IntegerMatmulParams p_;
  DType x_dtype_;
  DType y_dtype_;
  ZeroPoints x_zeros_;
  ZeroPoints y_zeros_;
  int64_t width_ = PanelWidth();
  int64_t x_rows_;  // Counted over all of X's matrices.
  int64_t y_matrices_;
  int64_t pairs_;
  int64_t panels_;  // Per matrix.
  Buffer packed_;   // For a constant Y.
};

class IntegerMatmulProvider : public KernelProvider {
 public:
  std::string version() const override { return "1"; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    if (layout != Layout::kPlain) return {};
    return {TacticInLayout("simd/matmul_integer(layout=plain)", problem, layout)};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& /*tactic*/,
                                                  const PrepareContext& context) const override {
    auto kernel = std::make_unique<IntegerMatmul>(problem);
    if (const Tensor& y = problem.inputs[1].constant) {
      ABSL_RETURN_IF_ERROR(kernel->PackWeights(y, context));
    }
    return kernel;
  }
};

}  // namespace

void RegisterIntegerMatmulKernels(KernelRegistry& registry) {
  const auto provider = std::make_shared<IntegerMatmulProvider>();
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    registry.Add("matmul_integer", {Backend::kCpu, Layout::kPlain, dtype}, provider);
  }
}

}  // namespace opserve::simd
