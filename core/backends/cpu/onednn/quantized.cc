// quantized_matmul and quantized_conv2d. oneDNN applies zero points, biases and scales in float32,
// which is not exact. So it only adds up the products of the bytes, and our own loops do the rest.

#include <algorithm>
#include <limits>
#include <utility>

#include "core/backends/cpu/gemm/quantized_stage.h"
#include "core/backends/cpu/onednn/errors.h"
#include "core/backends/cpu/onednn/primitive.h"
#include "core/backends/cpu/onednn/provider.h"
#include "core/backends/cpu/onednn/window_dims.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/ops/conv.h"

namespace opserve::onednn {
namespace {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;
using Convolution = dnnl::convolution_forward::primitive_desc;

// Without VNNI, oneDNN's products of bytes saturate.
bool HasVnni() {
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  return has(dnnl::cpu_isa::avx512_core_vnni) || has(dnnl::cpu_isa::avx2_vnni);
}

// A matmul is a convolution of one line, with a pixel for each row.
struct Geometry {
  explicit Geometry(const Problem& problem) : is_matmul(problem.schema->family() == "matmul") {
    const Shape& weights = problem.input(1).shape;
    inputs = weights[is_matmul ? 0 : 1];
    outputs = weights[is_matmul ? 1 : 0];
    depth = problem.input(1).elements() / outputs;
    pixels = problem.output().elements() / outputs;
    if (is_matmul) {
      window[1].input = window[1].output = pixels;
    } else {
      window = ConvParams(problem).window;
      batch = problem.input().shape[0];
    }
  }

  Shape FilterOf(int64_t columns) const {
    return {columns, inputs, window[0].kernel, window[1].kernel};
  }

  // The image has been padded already, because its padding holds the zero point.
  Convolution Describe(int64_t columns) const {
    const WindowDims dims(window);
    return {Engine(),
            dnnl::prop_kind::forward_inference,
            dnnl::algorithm::convolution_direct,
            {{batch, inputs, window[0].padded(), window[1].padded()}, Type::u8, Tag::nhwc},
            {FilterOf(columns), Type::s8, Tag::any},
            {{batch, columns, window[0].output, window[1].output}, Type::s32, Tag::nhwc},
            dims.strides,
            dims.dilations,
            {0, 0},
            {0, 0},
            StrictAttributes(),
            /*allow_empty=*/true};
  }

  // The other implementations pass the sums through float32.
  bool IsExact(const Convolution& convolution) const {
    if (!convolution) return false;
    const std::string_view name = convolution.impl_info_str();
    return name.starts_with("brg") || (name.starts_with("jit") && depth * 255 * 128 < 1 << 24);
  }

  bool is_matmul;
  Window window;
  int64_t batch = 1;
  int64_t inputs;
  int64_t outputs;
  int64_t depth;
  int64_t pixels;
};

class QuantizedKernel : public Kernel {
 public:
  // With `zeros`, the weights have one more column. It holds ones, and so gives each row's sum.
  QuantizedKernel(const Problem& problem, const Convolution& convolution, Buffer weights,
                  std::vector<int32_t> zeros)
      : shape_(problem),
        stage_(problem),
        primitive_(convolution),
        image_(convolution.src_desc()),
        filter_(convolution.weights_desc()),
        sums_(convolution.dst_desc()),
        weights_(std::move(weights)),
        zeros_(std::move(zeros)),
        copies_(stage_.in_flip() != 0 || image_.get_size() != problem.input().bytes()) {}

  // The packed weights are followed by each column's sum of weights less their zero point.
  static size_t ColumnSumsAt(const dnnl::memory::desc& filter) {
    return RoundUp(filter.get_size(), kAlignment);
  }

  size_t scratch_bytes() const override { return OwnScratchAt() + primitive_.scratch_bytes(); }
  bool has_packed(size_t input) const override { return input == 1; }
  std::vector<std::span<const std::byte>> packed_weights() const override {
    return {{weights_.get(), filter_.get_size()}};
  }

  absl::Status Run(const KernelArgs& args) const override {
    return CatchErrors([&] {
      auto* const scratch = static_cast<uint8_t*>(args.scratch);
      if (copies_) CopyPadded(args, scratch + ImageAt());
      primitive_.Run({{DNNL_ARG_SRC, Wrap(image_, copies_ ? scratch + ImageAt() : args.inputs[0])},
                      {DNNL_ARG_WEIGHTS, Wrap(filter_, weights_.get())},
                      {DNNL_ARG_DST, Wrap(sums_, scratch + SumsAt())}},
                     scratch + OwnScratchAt());
      Finish(args, reinterpret_cast<int32_t*>(scratch + SumsAt()),
             reinterpret_cast<int32_t*>(scratch));
      return absl::OkStatus();
    });
  }

 private:
  // The scratch memory starts with the bias.
  size_t SumsAt() const { return RoundUp(shape_.outputs * sizeof(int32_t), kAlignment); }
  size_t ImageAt() const { return SumsAt() + RoundUp(sums_.get_size(), kAlignment); }
  size_t OwnScratchAt() const {
    return ImageAt() + (copies_ ? RoundUp(image_.get_size(), kAlignment) : 0);
  }

  uint8_t ZeroOf(const KernelArgs& args) const {
    return *args.input<uint8_t>(2) ^ stage_.in_flip();
  }

  void CopyPadded(const KernelArgs& args, uint8_t* out) const {
    const WindowAxis& down = shape_.window[0];
    const WindowAxis& across = shape_.window[1];
    const int64_t pitch = across.padded() * shape_.inputs;
    const int64_t bytes = across.input * shape_.inputs;
    ParallelFor(shape_.batch * down.padded(), [&](int64_t line) {
      if (pitch > bytes || down.padded() > down.input)
        std::fill_n(out + line * pitch, pitch, ZeroOf(args));
      const int64_t y = line % down.padded() - down.pad_before;
      if (y < 0 || y >= down.input) return;
      const uint8_t* const from =
          args.input<uint8_t>() + (line / down.padded() * down.input + y) * bytes;
      gemm::CopyFlipped(from, bytes, stage_.in_flip(),
                        out + line * pitch + across.pad_before * shape_.inputs);
    });
  }

  // The sums wrap round, as the reference's do.
  void Finish(const KernelArgs& args, int32_t* sums, int32_t* bias) const {
    const int64_t columns = shape_.outputs;
    const int64_t stride = columns + (zeros_.empty() ? 0 : 1);
    const auto* const column_sums =
        reinterpret_cast<const int32_t*>(weights_.get() + ColumnSumsAt(filter_));
    gemm::SumStage stage = stage_.SumStageOf(args);
    for (int64_t i = 0; i < columns; ++i) {
      bias[i] = static_cast<int32_t>((stage.bias == nullptr ? 0 : stage.bias[i]) -
                                     int64_t{ZeroOf(args)} * column_sums[i]);
    }
    stage.bias = bias;
    ParallelPieces(shape_.pixels, /*parallel=*/true, [&](int64_t begin, int64_t end) {
      gemm::ForEachBlock({begin, end}, /*max_size=*/16, [&](gemm::Range rows) {
        for (int64_t row = rows.begin; !zeros_.empty() && row < rows.end; ++row) {
          auto* const own = reinterpret_cast<uint32_t*>(sums + row * stride);
          const uint32_t row_sum = own[columns];
#pragma omp simd
          for (int64_t i = 0; i < columns; ++i) own[i] -= row_sum * zeros_[i];
        }
        char* const out = args.output<char>() + rows.begin * columns * stage.element_bytes();
        gemm::FinishSums(gemm::RowsOf<int32_t>{sums + rows.begin * stride, rows.size(), stride},
                         columns, stage, out);
        stage_.epilogue().ApplyUnfused(args.inputs, rows, {0, columns},
                                       reinterpret_cast<float*>(out));
      });
    });
  }

  Geometry shape_;
  gemm::QuantizedStage stage_;
  Primitive primitive_;
  dnnl::memory::desc image_;
  dnnl::memory::desc filter_;
  dnnl::memory::desc sums_;
  Buffer weights_;
  std::vector<int32_t> zeros_;  // Of the weights. Empty if they are all 0.
  bool copies_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PrepareKernel(const Problem& problem,
                                                      const PrepareContext& context) {
  const Geometry shape(problem);
  const Tensor& weights = problem.inputs[1].constant;
  const Tensor& given = problem.inputs[3].constant;
  // Unsigned weights and their zero points both move down by 128.
  const int shift = weights.type().dtype == DType::kUInt8 ? 128 : 0;
  std::vector<int32_t> zeros(shape.outputs);
  for (int64_t i = 0; i < shape.outputs; ++i) {
    zeros[i] = static_cast<int32_t>(given.IntAt(i % given.type().elements()) - shift);
  }
  if (std::ranges::count(zeros, 0) == shape.outputs) zeros.clear();
  const int64_t columns = shape.outputs + (zeros.empty() ? 0 : 1);
  const Convolution convolution = shape.Describe(columns);
  const dnnl::memory::desc stored(shape.FilterOf(columns), Type::s8, Tag::oihw);
  const dnnl::memory::desc wanted = convolution.weights_desc();
  const size_t sums_at = QuantizedKernel::ColumnSumsAt(wanted);
  const auto pack = [&](void* target) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Buffer buffer,
                          context.device.Allocate(stored.get_size(), "packing weights"));
    auto* const bytes = reinterpret_cast<int8_t*>(buffer.get());
    auto* const sums = reinterpret_cast<int32_t*>(static_cast<char*>(target) + sums_at);
    std::fill(bytes + shape.outputs * shape.depth, bytes + stored.get_size(), 1);
    ParallelFor(shape.outputs, [&](int64_t n) {
      int64_t sum = zeros.empty() ? 0 : -shape.depth * zeros[n];
      for (int64_t k = 0; k < shape.depth; ++k) {
        const int64_t at = shape.is_matmul ? k * shape.outputs + n : n * shape.depth + k;
        sum += bytes[n * shape.depth + k] = static_cast<int8_t>(weights.as<uint8_t>()[at] ^ shift);
      }
      sums[n] = static_cast<int32_t>(sum);
    });
    return PackOnce(stored, bytes, wanted, target, context.device);
  };
  ABSL_ASSIGN_OR_RETURN(
      Buffer packed,
      context.weights.Get(weights, FormatOf(stored, wanted) + context.weights.IdentityOf(given),
                          context.device, sums_at + shape.outputs * sizeof(int32_t), pack));
  return std::make_unique<QuantizedKernel>(problem, convolution, std::move(packed),
                                           std::move(zeros));
}

class QuantizedProvider : public KernelProvider {
 public:
  std::string version() const override { return Version(); }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    if (!CanFuse(problem)) return {};
    const Geometry shape(problem);
    // The zero points decide which of the two is needed, and the list must not depend on those.
    const Convolution convolution = shape.Describe(shape.outputs);
    if (!shape.IsExact(convolution) || !shape.IsExact(shape.Describe(shape.outputs + 1))) return {};
    return {TacticInLayout(
        absl::StrCat("onednn/quantized_gemm(impl=", convolution.impl_info_str(), ")"), problem,
        layout)};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& /*tactic*/,
                                                  const PrepareContext& context) const override {
    return CatchErrors([&] { return PrepareKernel(problem, context); });
  }

  bool CanFuse(const Problem& problem) const override {
    if (!HasVnni() || !problem.inputs[1].constant || !problem.inputs[3].constant ||
        !gemm::OutputStage::Supports(problem)) {
      return false;
    }
    const Geometry shape(problem);
    // Some of oneDNN's generated kernels keep byte offsets in 32 bits.
    const double padded = static_cast<double>(shape.batch * shape.inputs) *
                          static_cast<double>(shape.window[0].padded()) *
                          static_cast<double>(shape.window[1].padded());
    const double largest = std::max<double>(
        {padded, 4.0 * shape.pixels * (shape.outputs + 1), 2.0 * problem.input(1).elements()});
    return (shape.is_matmul || ConvParams(problem).groups == 1) &&
           WindowDims(shape.window).within_limits && largest <= std::numeric_limits<int32_t>::max();
  }
};

}  // namespace

void RegisterQuantizedKernels(KernelRegistry& registry) {
  const auto provider = std::make_shared<QuantizedProvider>();
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    registry.Add("quantized_matmul", {Backend::kOneDnn, Layout::kPlain, dtype}, provider);
    registry.Add("quantized_conv2d", {Backend::kOneDnn, Layout::kChannelsLast, dtype}, provider);
  }
}

}  // namespace opserve::onednn
