// A transposed convolution whose windows tile the output: each input pixel makes one patch.

#include <algorithm>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/base/numbers.h"
#include "core/ops/conv.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kBlockFloats = 3072;
constexpr int64_t kMinCopyFloats = 8;  // Below this, a loop is faster than a call to copy.
constexpr int64_t kSliceDepth = 512;

// A patch is [height, width, channels], padded to whole vectors.
Panels PanelsOf(const ConvParams& conv) {
  const int64_t patch = conv.window[0].kernel * conv.window[1].kernel * conv.group_outputs;
  return {conv.group_inputs, RoundUp(patch, VectorLanes())};
}

class PatchKernel : public TaskKernel {
 public:
  PatchKernel(const Problem& problem, int64_t tasks, PackedWeights weights)
      : TaskKernel({"rows", tasks}, problem.input().shape[0] * problem.input().shape[2],
                   /*piece_rows=*/4, {std::move(weights)}),
        conv_(problem),
        gemm_(conv_.group_inputs, PanelsOf(conv_).columns(), kSliceDepth),
        stage_(problem, OutputStage::Fused::kBiasAndActivation),
        block_pixels_(std::max<int64_t>(kBlockFloats / gemm_.panels().columns(), 24)),
        bias_(Reserve(gemm_.panels().columns())),
        patches_(Reserve(block_pixels_ * gemm_.panels().columns())) {}

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const int64_t width = conv_.window[1].input;
    const Panels& panels = gemm_.panels();
    TileEpilogue epilogue = stage_.TileEpilogueAt(args.inputs, 0, 0);
    if (epilogue.bias != nullptr) {
      for (int64_t i = 0; i < panels.columns(); ++i) {
        scratch[bias_ + i] = epilogue.bias[i % conv_.group_outputs];
      }
      epilogue.bias = scratch + bias_;
    }
    for (int64_t line = piece.rows.begin; line < piece.rows.end; ++line) {
      ForEachBlock({0, width}, block_pixels_, [&](Range pixels) {
        const float* const in =
            args.input<float>() + (line * width + pixels.begin) * panels.depth();
        gemm_.Multiply({in, pixels.size(), panels.depth()}, weights(), {0, panels.count()},
                       scratch + patches_, panels.columns(), epilogue, weights());
        ScatterPatches(args, scratch + patches_, line, pixels);
      });
    }
  }

  // Writes the patches of some pixels of an input line.
  void ScatterPatches(const KernelArgs& args, const float* patches, int64_t line,
                      Range pixels) const {
    const auto& [down, across] = conv_.window;
    const int64_t channels = conv_.group_outputs;
    const int64_t run = across.kernel * channels;
    const int64_t stride = gemm_.panels().columns();
    for (int64_t y = 0; y < down.kernel; ++y, patches += run) {
      const int64_t first = (line * down.kernel + y) * across.output + pixels.begin * across.kernel;
      float* const out = args.output<float>() + first * channels;
      if (run < kMinCopyFloats) {
        for (int64_t i = 0; i < run; ++i) {
          for (int64_t x = 0; x < pixels.size(); ++x) out[x * run + i] = patches[x * stride + i];
        }
      } else {
        for (int64_t x = 0; x < pixels.size(); ++x) {
          std::copy_n(patches + x * stride, run, out + x * run);
        }
      }
      stage_.ApplyUnfused(args.inputs, {first, first + pixels.size() * across.kernel},
                          {0, channels}, out);
    }
  }

  ConvParams conv_;
  BlockedGemm gemm_;
  OutputStage stage_;
  int64_t block_pixels_;
  int64_t bias_;
  int64_t patches_;
};

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, int64_t tasks,
                                                const PrepareContext& context) {
  const ConvParams conv(problem);
  const Tensor& filter = problem.inputs[1].constant;
  const Panels panels = PanelsOf(conv);
  const int64_t taps = conv.window[0].kernel * conv.window[1].kernel;
  const int64_t channels = conv.group_outputs;
  const auto row = [&](int64_t k) {
    return [&, k](int64_t n) {
      const int64_t tap = n / channels;
      return tap < taps ? filter.as<float>()[(k * channels + n % channels) * taps + tap] : 0;
    };
  };
  ABSL_ASSIGN_OR_RETURN(PackedWeights weights,
                        PackedWeights::Get(filter, "patches", panels.floats(), context,
                                           [&](float* packed) { panels.Pack(row, packed); }));
  return std::make_unique<PatchKernel>(problem, tasks, std::move(weights));
}

}  // namespace

void AddConvTransposeVariants(const Problem& problem, int threads, Variants& variants) {
  const ConvParams conv(problem);
  const auto tiles = [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.extent() == axis.kernel && axis.pad_before == 0 &&
           axis.output == axis.input * axis.kernel;
  };
  if (conv.groups != 1 || !std::ranges::all_of(conv.window, tiles)) return;
  const double work = static_cast<double>(problem.output().elements()) * conv.group_inputs;
  const int64_t tasks =
      GridsFor(conv.batch * conv.window[0].input, 1, work, threads).front().tasks();
  variants.push_back(
      {"conv_transpose(layout=nhwc)", 0, [&problem, tasks](const PrepareContext& context) {
         return Prepare(problem, tasks, context);
       }});
}

}  // namespace opserve::gemm
