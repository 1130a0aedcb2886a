// Convolutions over one long line, such as a sound. The threads divide the line, and read it in
// place except at its padded ends.

#include <algorithm>
#include <utility>

#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/dense_conv.h"

namespace opserve::gemm {
namespace {

class LineConvKernel : public TaskKernel {
 public:
  LineConvKernel(const Problem& problem, DenseConv conv, int64_t pixels, const Blocking& blocking,
                 std::vector<PackedWeights> weights)
      : TaskKernel(blocking.grid, pixels, blocking.rows, std::move(weights)),
        block_pixels_(blocking.rows),
        conv_(std::move(conv)),
        axis_(conv_.params().window[1]),
        inputs_(problem.input(0).shape[1]),
        outputs_(problem.output().shape[1]) {
    Reserve(SpanOf(block_pixels_) * inputs_);
    gemm_scratch_ = Reserve(conv_.scratch_floats_for(block_pixels_));
  }

 private:
  int64_t SpanOf(int64_t pixels) const { return (pixels - 1) * axis_.stride + axis_.extent(); }

  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Range range = piece.PanelsOf(conv_.panels().count());
    ForEachBand(piece.rows, axis_.output, block_pixels_, [&](int64_t sample, Range block) {
      const float* const line = args.input<float>() + sample * axis_.input * inputs_;
      const int64_t begin = block.begin * axis_.stride - axis_.pad_before;
      const int64_t end = begin + SpanOf(block.size());
      const bool padded = begin < 0 || end > axis_.input;
      if (padded) {
        std::fill_n(scratch, (end - begin) * inputs_, 0.0F);
        const Range inside = {std::max<int64_t>(begin, 0), std::min(end, axis_.input)};
        if (inside.begin < inside.end) {
          std::copy_n(line + inside.begin * inputs_, inside.size() * inputs_,
                      scratch + (inside.begin - begin) * inputs_);
        }
      }
      const int64_t first = sample * axis_.output + block.begin;
      conv_.ComputePixels(args.inputs, weights(), padded ? scratch : line + begin * inputs_,
                          {first, first + block.size()}, range,
                          args.output<float>() + first * outputs_, scratch + gemm_scratch_);
    });
  }

  int64_t block_pixels_;
  DenseConv conv_;
  WindowAxis axis_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t gemm_scratch_;
};

}  // namespace

void AddLineConvVariants(const Problem& problem, int threads, Variants& variants) {
  const ConvParams conv(problem);
  const int64_t pixels = conv.batch * conv.window[1].output;
  const Panels panels(conv.window[1].kernel * conv.group_inputs, conv.group_outputs);
  std::vector<Blocking> blockings =
      BlockingsFor(pixels, 1, panels, threads, conv.groups, WeightTypeOf(problem));
  if (conv.groups == 1) AddPairedBlockings(problem, pixels, panels, blockings);
  for (const Blocking& blocking : blockings) {
    const auto prepare =
        [=, &problem](const PrepareContext& context) -> absl::StatusOr<std::unique_ptr<Kernel>> {
      DenseConv dense(problem, /*plain_input=*/false, /*max_lines=*/0, blocking.depth,
                      blocking.vectors);
      ABSL_ASSIGN_OR_RETURN(auto weights, dense.Prepare(problem, blocking, context));
      return std::make_unique<LineConvKernel>(problem, std::move(dense), pixels, blocking,
                                              std::move(weights));
    };
    variants.push_back({absl::StrCat(blocking.FamilyOf("conv"), "(", blocking.ToString(), ")"),
                        blocking.cycles, prepare});
  }
}

}  // namespace opserve::gemm
