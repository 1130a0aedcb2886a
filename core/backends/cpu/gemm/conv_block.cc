// Expand, depthwise and project convolutions, of which the first or the last may be missing. Each
// thread takes a few lines through all of them, so the wide tensors never leave its cache.

#include "core/ops/conv_block.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/backends/cpu/gemm/dense_conv.h"
#include "core/backends/cpu/gemm/depthwise.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kSliceDepth = 512;
// Each piece expands again the lines that its first window shares with the piece before.
constexpr int64_t kPieceLines = 64;

// The position of the depthwise part, if the parts are such a block.
std::optional<size_t> FindDepthwise(const std::vector<Problem>& parts) {
  const size_t middle = Depthwise::Supports(parts[0]) ? 0 : 1;
  if (parts.size() < 2 || parts.size() > middle + 2 || !Depthwise::Supports(parts[middle]) ||
      !std::ranges::all_of(parts, [](const Problem& part) {
        return part.inputs[1].constant && OutputStage::Supports(part);
      })) {
    return std::nullopt;
  }
  if (middle == 1 && !DenseConv::Supports(ConvParams(parts[0]))) return std::nullopt;
  if (middle + 1 < parts.size()) {
    const ConvParams project(parts.back());
    if (project.groups > 1 || !DenseConv::IsPointwise(project)) return std::nullopt;
  }
  return middle;
}

class BlockKernel : public TaskKernel {
 public:
  BlockKernel(const std::vector<Problem>& parts, size_t middle, bool plain_input, int64_t lines,
              int64_t tasks, std::vector<PackedWeights> weights)
      : TaskKernel({"rows", tasks}, parts.back().output().shape[0] * parts.back().output().shape[2],
                   kPieceLines, std::move(weights)),
        parts_(parts.size()),
        middle_(middle),
        lines_(lines),
        depthwise_(parts[middle]) {
    const auto& [down, across] = depthwise_.params().window;
    const int64_t channels = depthwise_.params().groups;
    in_pitch_ = across.input * channels;
    out_pitch_ = across.output * channels;
    if (middle == 1) {
      // The ring buffer holds a whole number of steps, so that a step's lines seldom wrap around
      // its end.
      const int64_t step = lines * down.stride;
      ring_lines_ = RoundUp((lines - 1) * down.stride + down.extent(), step);
      expand_.emplace(parts[0], plain_input, step, kSliceDepth, /*vectors=*/2);
      Reserve(expand_->scratch_floats());
      ring_ = Reserve(ring_lines_ * in_pitch_);
    }
    if (middle + 1 < parts.size()) {
      project_.emplace(parts.back(), /*plain_input=*/false, lines, kSliceDepth, /*vectors=*/2);
      filtered_ = Reserve(lines * out_pitch_);
    }
  }

  bool has_packed(size_t input) const override { return input % 2 == 1 && input < 2 * parts_; }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const int64_t height = depthwise_.params().window[0].output;
    ForEachBand(piece.rows, height, height,
                [&](int64_t sample, Range lines) { RunSample(args, sample, lines, scratch); });
  }

  void RunSample(const KernelArgs& args, int64_t sample, Range all, float* scratch) const {
    const auto& [down, across] = depthwise_.params().window;
    const auto end_of_input = [&](int64_t end) {
      return (end - 1) * down.stride - down.pad_before + down.extent();
    };
    // Line y of the expanded image is at (y - origin) % ring_lines_ in the ring buffer. The origin
    // is chosen so that the lines which each step adds start on a step boundary.
    const int64_t origin = end_of_input(all.begin) - ring_lines_;
    const auto source = [&](int64_t y) -> const float* {
      return expand_ ? scratch + ring_ + (y - origin) % ring_lines_ * in_pitch_
                     : args.input<float>() + (sample * down.input + y) * in_pitch_;
    };

    int64_t expanded = 0;
    for (int64_t first = all.begin; first < all.end; first += lines_) {
      const Range lines = {first, std::min(first + lines_, all.end)};
      expanded = std::max(expanded, first * down.stride - down.pad_before);
      const int64_t needed = std::min(end_of_input(lines.end), down.input);
      while (expand_ && expanded < needed) {
        const int64_t slot = (expanded - origin) % ring_lines_;
        const int64_t count =
            std::min({needed - expanded, ring_lines_ - slot, lines_ * down.stride});
        expand_->ComputeLines(args.inputs, weights(0), sample, {expanded, expanded + count},
                              {0, expand_->panels().count()}, scratch + ring_ + slot * in_pitch_,
                              scratch);
        expanded += count;
      }

      const int64_t line = sample * down.output + first;
      float* const filtered =
          project_ ? scratch + filtered_ : args.output<float>() + line * out_pitch_;
      for (int64_t i = 0; i < lines.size(); ++i) {
        depthwise_.ComputeLine(args.inputs.subspan(2 * middle_), weights(middle_), sample,
                               first + i, source, filtered + i * out_pitch_);
      }

      if (!project_) continue;
      const Range pixels = {line * across.output, (line + lines.size()) * across.output};
      project_->ComputePixels(args.inputs.subspan(2 * (middle_ + 1)), weights(middle_ + 1),
                              filtered, pixels, {0, project_->panels().count()},
                              args.output<float>() + pixels.begin * project_->panels().columns(),
                              /*scratch=*/nullptr);
    }
  }

  size_t parts_;
  size_t middle_;
  int64_t lines_;  // The output lines that one step computes.
  std::optional<DenseConv> expand_;
  Depthwise depthwise_;
  std::optional<DenseConv> project_;
  int64_t in_pitch_;  // The floats in a line of the depthwise part's input.
  int64_t out_pitch_;
  int64_t ring_lines_ = 0;
  int64_t ring_ = 0;
  int64_t filtered_ = 0;
};

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, size_t middle, bool plain,
                                                int64_t lines, int64_t tasks,
                                                const PrepareContext& context) {
  const std::vector<Problem> parts = PartsOfConvBlock(problem);
  std::vector<PackedWeights> weights;
  for (size_t i = 0; i < parts.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(weights.emplace_back(), i == middle ? Depthwise::Pack(parts[i], context)
                                                              : DenseConv::Pack(parts[i], context));
  }
  return std::make_unique<BlockKernel>(parts, middle, plain, lines, tasks, std::move(weights));
}

}  // namespace

void AddConvBlockVariants(const Problem& problem, int threads, Variants& variants) {
  const std::vector<Problem> parts = PartsOfConvBlock(problem);
  const std::optional<size_t> middle = FindDepthwise(parts);
  if (!middle) return;
  const Shape& shape = problem.output().shape;
  const int64_t tasks = std::min<int64_t>(threads, shape[0] * shape[2]);
  const int64_t own_lines = std::min(CeilDiv(shape[0] * shape[2], tasks), shape[2]);
  for (const bool plain : {false, true}) {
    if (plain && !IsFirstLayer(ConvParams(parts[0]))) continue;
    int64_t previous = 0;
    for (const int64_t pixels : {56, 24, 160}) {
      const int64_t lines = std::min(CeilDiv(pixels, shape[3]), own_lines);
      if (lines == previous) continue;
      if (previous == 0) previous = lines;
      variants.push_back({absl::StrCat("conv_block(pixels=", pixels, plain ? ",src=plain)" : ")"),
                          0,
                          [=, &problem, middle = *middle](const PrepareContext& context) {
                            return Prepare(problem, middle, plain, lines, tasks, context);
                          },
                          plain});
    }
  }
}

}  // namespace opserve::gemm
