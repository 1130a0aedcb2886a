// A transposed convolution whose windows overlap. The outputs that lie a stride apart form a phase,
// and all use the same taps of the filter. So each phase is an ordinary convolution with those
// taps, and no product is with an inserted zero.

#include <algorithm>
#include <utility>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"
#include "core/base/numbers.h"
#include "core/ops/conv.h"

namespace opserve::gemm {
namespace {

// One GEMM is part of a line, so shorter lines would read the weights too often.
constexpr int64_t kMinWidth = 24;
constexpr int64_t kMaxPhases = 256;

// The outputs phase, phase + stride, ... along one axis. The i-th of them reads `taps` inputs from
// i + first_input on.
struct Phase {
  Phase(const WindowAxis& axis, int64_t phase)
      : taps(CeilDiv(axis.kernel - (phase + axis.pad_before) % axis.stride, axis.stride)),
        first_input((phase + axis.pad_before) / axis.stride - taps + 1),
        first_tap((phase + axis.pad_before) % axis.stride + (taps - 1) * axis.stride) {}

  int64_t taps;
  int64_t first_input;
  int64_t first_tap;  // That of the first input. Each later input has the tap a stride before.
};

int64_t MaxTaps(const WindowAxis& axis) { return CeilDiv(axis.kernel, axis.stride); }

// A group is one output of each phase along a line.
int64_t GroupsOf(const ConvParams& conv) {
  return CeilDiv(conv.window[1].output, conv.window[1].stride);
}

int64_t AllGroupsOf(const ConvParams& conv) {
  return conv.batch * conv.window[0].output * GroupsOf(conv);
}

// Calls visit(down, across) for each phase, in the order of their packed weights.
void ForEachPhase(const ConvParams& conv, const auto& visit) {
  for (int64_t y = 0; y < conv.window[0].stride; ++y) {
    for (int64_t x = 0; x < conv.window[1].stride; ++x) {
      visit(Phase(conv.window[0], y), Phase(conv.window[1], x));
    }
  }
}

class PhaseKernel : public TaskKernel {
 public:
  PhaseKernel(const Problem& problem, const Blocking& blocking, PackedWeights weights)
      : TaskKernel(blocking.grid, AllGroupsOf(ConvParams(problem)), blocking.rows,
                   {std::move(weights)}),
        conv_(problem),
        stage_(problem, OutputStage::Fused::kBiasResidualAndActivation),
        block_(std::min(blocking.rows, GroupsOf(conv_))),
        pitch_((block_ + MaxTaps(conv_.window[1])) * conv_.group_inputs) {
    Reserve(MaxTaps(conv_.window[0]) * pitch_);
    ForEachPhase(conv_, [&](const Phase& down, const Phase& across) {
      std::vector<gemm::Run> runs(down.taps);
      for (int64_t y = 0; y < down.taps; ++y)
        runs[y] = {y * pitch_, across.taps * conv_.group_inputs};
      gemms_.emplace_back(runs, conv_.group_outputs, blocking.depth, DType::kFloat32,
                          blocking.vectors);
      offsets_.push_back(offsets_.back() + gemms_.back().weight_floats());
    });
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const Range range = piece.PanelsOf(gemms_[0].panels().count());
    ForEachBand(piece.rows, GroupsOf(conv_), block_,
                [&](int64_t line, Range groups) { Compute(args, line, groups, range, scratch); });
  }

  // Output lines are numbered through the batch.
  void Compute(const KernelArgs& args, int64_t line, Range groups, Range range, float* band) const {
    const auto& [down, across] = conv_.window;
    const int64_t inputs = conv_.group_inputs;
    const int64_t outputs = conv_.group_outputs;
    const int64_t y = line % down.output;
    const Phase vertical(down, y % down.stride);
    const int64_t left = across.pad_before / across.stride - MaxTaps(across) + 1;
    for (int64_t tap = 0; tap < vertical.taps; ++tap) {
      CopyPadded(args, line / down.output, y / down.stride + vertical.first_input + tap,
                 {groups.begin + left, groups.end + left + MaxTaps(across)}, band + tap * pitch_);
    }
    const Range columns = gemms_[0].panels().ColumnsOf(range);
    const Range pixels = {
        line * across.output + groups.begin * across.stride,
        line * across.output + std::min(groups.end * across.stride, across.output)};
    float* const out = args.output<float>() + pixels.begin * outputs + columns.begin;
    for (int64_t x = 0; x < std::min(across.stride, pixels.size()); ++x) {
      const int64_t first = y % down.stride * across.stride;
      const Rows rows = {band + (Phase(across, x).first_input - left) * inputs,
                         CeilDiv(pixels.size() - x, across.stride), inputs};
      gemms_[first + x].Multiply(
          rows, weights() + offsets_[first + x], range, out + x * outputs, across.stride * outputs,
          stage_.TileEpilogueAt(args.inputs, pixels.begin + x, columns.begin),
          weights() + offsets_[first + (x + 1) % across.stride]);
    }
    stage_.ApplyUnfused(args.inputs, pixels, columns, out);
  }

  void CopyPadded(const KernelArgs& args, int64_t sample, int64_t y, Range pixels,
                  float* out) const {
    const auto& [down, across] = conv_.window;
    const int64_t channels = conv_.group_inputs;
    const Range inside = {std::max<int64_t>(pixels.begin, 0), std::min(pixels.end, across.input)};
    float* const end = out + pixels.size() * channels;
    if (y >= 0 && y < down.input && inside.size() > 0) {
      const int64_t first = (sample * down.input + y) * across.input + inside.begin;
      out = std::fill_n(out, (inside.begin - pixels.begin) * channels, 0.0F);
      out = std::copy_n(args.input<float>() + first * channels, inside.size() * channels, out);
    }
    std::fill(out, end, 0.0F);
  }

  ConvParams conv_;
  OutputStage stage_;
  int64_t block_;                       // In groups.
  int64_t pitch_;                       // Of the padded copy.
  std::vector<BlockedGemm> gemms_;      // One for each phase.
  std::vector<int64_t> offsets_ = {0};  // Of their weights.
};

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Blocking& blocking,
                                                const PrepareContext& context) {
  const ConvParams conv(problem);
  const WindowAxis& lines = conv.window[0];
  const WindowAxis& pixels = conv.window[1];
  const Tensor& filter = problem.inputs[1].constant;
  const int64_t inputs = conv.group_inputs;
  const int64_t taps = lines.kernel * pixels.kernel;
  const auto pack = [&](float* packed) {
    ForEachPhase(conv, [&](const Phase& down, const Phase& across) {
      const auto row = [&](int64_t k) {
        const int64_t y = down.first_tap - k / inputs / across.taps * lines.stride;
        const int64_t x = across.first_tap - k / inputs % across.taps * pixels.stride;
        const float* const first =
            filter.as<float>() + k % inputs * conv.group_outputs * taps + y * pixels.kernel + x;
        return [first, taps](int64_t n) { return first[n * taps]; };
      };
      const Panels panels(down.taps * across.taps * inputs, conv.group_outputs);
      panels.Pack(row, packed);
      packed += panels.floats();
    });
  };
  const std::string format = absl::StrCat("phases ", lines.stride, " ", lines.pad_before, " ",
                                          pixels.stride, " ", pixels.pad_before);
  ABSL_ASSIGN_OR_RETURN(
      PackedWeights weights,
      PackedWeights::Get(filter, format, Panels(taps * inputs, conv.group_outputs).floats(),
                         context, pack));
  return std::make_unique<PhaseKernel>(problem, blocking, std::move(weights));
}

}  // namespace

void AddOverlappingTransposeVariants(const Problem& problem, int threads, Variants& variants) {
  const ConvParams conv(problem);
  const auto& [down, across] = conv.window;
  const auto is_dense = [](const WindowAxis& axis) {
    return axis.kernel >= axis.stride && axis.extent() == axis.kernel && axis.pad_before >= 0;
  };
  if (conv.groups != 1 || !std::ranges::all_of(conv.window, is_dense) ||
      (down.kernel == down.stride && across.kernel == across.stride) ||
      down.stride * across.stride > kMaxPhases || across.input < kMinWidth) {
    return;
  }
  const Panels panels(MaxTaps(down) * MaxTaps(across) * conv.group_inputs, conv.group_outputs);
  for (const Blocking& blocking :
       BlockingsFor(AllGroupsOf(conv), 1, panels, threads, across.stride)) {
    variants.push_back({absl::StrCat("conv_transpose(", blocking.ToString(), ")"), blocking.cycles,
                        [&problem, blocking](const PrepareContext& context) {
                          return Prepare(problem, blocking, context);
                        }});
  }
}

}  // namespace opserve::gemm
