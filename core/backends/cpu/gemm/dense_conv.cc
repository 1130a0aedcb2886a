#include "core/backends/cpu/gemm/dense_conv.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

bool IsPadded(const ConvParams& conv) {
  return std::ranges::any_of(conv.window,
                             [](const WindowAxis& axis) { return axis.padded() != axis.input; });
}

int64_t InputsOf(const ConvParams& conv) { return conv.groups * conv.group_inputs; }
int64_t OutputsOf(const ConvParams& conv) { return conv.groups * conv.group_outputs; }

int64_t DepthOf(const ConvParams& conv) {
  return conv.window[0].kernel * conv.window[1].kernel * conv.group_inputs;
}

std::vector<Run> RunsOf(const ConvParams& conv, int64_t pitch) {
  const auto& [down, across] = conv.window;
  const int64_t joined = across.dilation == 1 && conv.groups == 1 ? across.kernel : 1;
  std::vector<Run> runs;
  for (int64_t y = 0; y < down.kernel; ++y) {
    for (int64_t x = 0; x < across.kernel; x += joined) {
      runs.push_back({y * down.dilation * pitch + x * across.dilation * InputsOf(conv),
                      joined * conv.group_inputs});
    }
  }
  return runs;
}

// The lines of the output in a block of about `pixels`.
int64_t LinesFor(int64_t pixels, const Shape& output) {
  return std::clamp<int64_t>(pixels / output[3], 1, output[2]);
}

// The rows that it divides among threads are pixels if `by_pixel`, and otherwise lines.
class DenseConvKernel : public TaskKernel {
 public:
  DenseConvKernel(const Problem& problem, DenseConv conv, bool by_pixel, int64_t rows,
                  const Blocking& blocking, std::vector<PackedWeights> weights)
      : TaskKernel(blocking.grid, rows,
                   by_pixel ? blocking.rows : LinesFor(blocking.rows, problem.output().shape),
                   std::move(weights)),
        block_pixels_(blocking.rows),
        lines_(LinesFor(blocking.rows, problem.output().shape)),
        conv_(std::move(conv)),
        by_pixel_(by_pixel) {
    Reserve(by_pixel ? conv_.scratch_floats_for(std::min(block_pixels_, rows))
                     : conv_.scratch_floats());
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    const ConvParams& conv = conv_.params();
    const int64_t height = conv.window[0].output;
    const int64_t width = conv.window[1].output;
    const Range range = piece.PanelsOf(conv_.panels().count());
    float* const out = args.output<float>();
    if (by_pixel_) {
      ForEachBlock(piece.rows, block_pixels_, [&](Range rows) {
        conv_.ComputePixels(args.inputs, weights(),
                            args.input<float>() + rows.begin * InputsOf(conv), rows, range,
                            out + rows.begin * OutputsOf(conv), scratch);
      });
      return;
    }
    ForEachBand(piece.rows, height, lines_, [&](int64_t sample, Range lines) {
      conv_.ComputeLines(args.inputs, weights(), sample, lines, range,
                         out + (sample * height + lines.begin) * width * OutputsOf(conv), scratch);
    });
  }

  int64_t block_pixels_;
  int64_t lines_;
  DenseConv conv_;
  bool by_pixel_;
};

}  // namespace

bool DenseConv::Supports(const ConvParams& conv) {
  if (conv.groups > 1 && conv.group_outputs < VectorLanes()) return false;
  // Padding far wider than the image would be mostly a copy of zeros.
  return std::ranges::all_of(
      conv.window, [](const WindowAxis& axis) { return axis.padded() <= 4 * axis.input + 64; });
}

bool DenseConv::IsPointwise(const ConvParams& conv) {
  return !IsPadded(conv) && std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1;
  });
}

absl::StatusOr<PackedWeights> DenseConv::Pack(const Problem& problem,
                                              const PrepareContext& context) {
  const ConvParams conv(problem);
  const Tensor& filter = problem.inputs[1].constant;
  const int64_t depth = DepthOf(conv);
  const BlockedGemm gemm(depth, conv.group_outputs, depth, WeightTypeOf(problem));
  const int64_t channels = conv.group_inputs;
  const auto pack = [&](float* packed) {
    for (int64_t group = 0; group < conv.groups; ++group) {
      const float* const own = filter.as<float>() + group * conv.group_outputs * depth;
      // The filter is stored as [channels, taps], but a window of the image is [taps, channels].
      const auto row = [&](int64_t k) {
        const float* const first = own + k % channels * (depth / channels) + k / channels;
        return [first, depth](int64_t n) { return first[n * depth]; };
      };
      gemm.Pack(row, packed + group * gemm.weight_floats());
    }
  };
  return PackedWeights::Get(
      filter,
      absl::StrCat(Name(WeightTypeOf(problem)), " filter panels in groups of ", conv.group_outputs),
      conv.groups * gemm.weight_floats(), context, pack);
}

DenseConv::DenseConv(const Problem& problem, bool plain_input, int64_t max_lines,
                     int64_t slice_depth, int vectors)
    : conv_(problem),
      plain_input_(plain_input),
      copies_(plain_input || IsPadded(conv_)),
      pitch_(conv_.window[1].padded() * InputsOf(conv_)),
      max_lines_(max_lines),
      gemm_(RunsOf(conv_, pitch_), conv_.group_outputs, slice_depth, WeightTypeOf(problem),
            vectors),
      stage_(problem, OutputStage::Fused::kBiasResidualAndActivation) {
  if (IsPointwise(conv_)) return;
  const auto& [down, across] = conv_.window;
  for (int64_t y = 0; y < max_lines; ++y) {
    for (int64_t x = 0; x < across.output; ++x) {
      window_offsets_.push_back(y * down.stride * pitch_ + x * across.stride * InputsOf(conv_));
    }
  }
}

absl::StatusOr<std::vector<PackedWeights>> DenseConv::Prepare(const Problem& problem,
                                                              const Blocking& blocking,
                                                              const PrepareContext& context) {
  std::vector<PackedWeights> weights;
  ABSL_ASSIGN_OR_RETURN(weights.emplace_back(), Pack(problem, context));
  ABSL_RETURN_IF_ERROR(PairIfChosen(problem, blocking, context, gemm_, weights));
  return weights;
}

int64_t DenseConv::scratch_floats() const {
  return band_floats() + scratch_floats_for(max_lines_ * conv_.window[1].output);
}

int64_t DenseConv::band_floats() const {
  const WindowAxis& down = conv_.window[0];
  // The GEMM's scratch memory follows, and must be aligned.
  return RoundUp(copies_ ? ((max_lines_ - 1) * down.stride + down.extent()) * pitch_ : 0,
                 VectorLanes());
}

void DenseConv::CopyPadded(const float* image, Range lines, float* band) const {
  const auto& [down, across] = conv_.window;
  const int64_t channels = InputsOf(conv_);
  const int64_t before = across.pad_before * channels;
  const int64_t floats = across.input * channels;
  for (int64_t y = lines.begin; y < lines.end; ++y, band += pitch_) {
    if (y < 0 || y >= down.input) {
      std::fill_n(band, pitch_, 0.0F);
      continue;
    }
    std::fill_n(band, before, 0.0F);
    if (plain_input_) {
      Interleave(image + y * across.input, down.input * across.input, channels, across.input,
                 band + before);
    } else {
      std::copy_n(image + y * floats, floats, band + before);
    }
    std::fill(band + before + floats, band + pitch_, 0.0F);
  }
}

void DenseConv::ComputeLines(Inputs inputs, const float* weights, int64_t sample, Range lines,
                             Range range, float* out, float* scratch) const {
  const auto& [down, across] = conv_.window;
  const float* const image =
      static_cast<const float*>(inputs[0]) + sample * down.input * across.input * InputsOf(conv_);
  const int64_t top = lines.begin * down.stride - down.pad_before;
  if (copies_) {
    CopyPadded(image, {top, top + (lines.size() - 1) * down.stride + down.extent()}, scratch);
  }
  const Rows rows = {copies_ ? scratch : image + top * pitch_, lines.size() * across.output,
                     InputsOf(conv_), window_offsets_.empty() ? nullptr : window_offsets_.data()};
  Multiply(inputs, weights, rows, (sample * down.output + lines.begin) * across.output, range, out,
           scratch + band_floats());
}

void DenseConv::ComputePixels(Inputs inputs, const float* weights, const float* in, Range pixels,
                              Range range, float* out, float* scratch) const {
  Multiply(inputs, weights, {in, pixels.size(), conv_.window[1].stride * InputsOf(conv_)},
           pixels.begin, range, out, scratch);
}

void DenseConv::Multiply(Inputs inputs, const float* weights, const Rows& rows, int64_t first_pixel,
                         Range range, float* out, float* scratch) const {
  const int64_t floats = gemm_.weight_floats();
  Rows own = rows;
  Range columns = panels().ColumnsOf(range);
  for (int64_t group = 0; group < conv_.groups; ++group) {
    gemm_.Multiply(own, weights + group * floats, range, out + columns.begin, OutputsOf(conv_),
                   stage_.TileEpilogueAt(inputs, first_pixel, columns.begin),
                   weights + (group + 1) % conv_.groups * floats, scratch);
    stage_.ApplyUnfused(inputs, {first_pixel, first_pixel + rows.count}, columns,
                        out + columns.begin);
    own.data += conv_.group_inputs;
    columns = {columns.begin + conv_.group_outputs, columns.end + conv_.group_outputs};
  }
}

void AddDenseConvVariants(const Problem& problem, int threads, Variants& variants) {
  const ConvParams conv(problem);
  if (!DenseConv::Supports(conv)) return;
  if (conv.window[0].padded() == 1 && !DenseConv::IsPointwise(conv)) {
    return AddLineConvVariants(problem, threads, variants);
  }
  const int64_t lines = conv.batch * conv.window[0].output;
  const int64_t width = conv.window[1].output;
  const Panels panels(DepthOf(conv), conv.group_outputs);
  for (const bool plain : {false, true}) {
    if (plain && !IsFirstLayer(conv)) continue;
    const bool by_pixel = !plain && DenseConv::IsPointwise(conv);
    const int64_t rows = by_pixel ? lines * width : lines;
    std::vector<Blocking> blockings = BlockingsFor(rows, by_pixel ? 1 : width, panels, threads,
                                                   conv.groups, WeightTypeOf(problem));
    if (conv.groups == 1) AddPairedBlockings(problem, lines * width, panels, blockings);
    for (const Blocking& blocking : blockings) {
      const auto prepare =
          [=, &problem](const PrepareContext& context) -> absl::StatusOr<std::unique_ptr<Kernel>> {
        DenseConv dense(problem, plain, LinesFor(blocking.rows, problem.output().shape),
                        blocking.depth, blocking.vectors);
        ABSL_ASSIGN_OR_RETURN(auto weights, dense.Prepare(problem, blocking, context));
        return std::make_unique<DenseConvKernel>(problem, std::move(dense), by_pixel, rows,
                                                 blocking, std::move(weights));
      };
      variants.push_back({absl::StrCat(blocking.FamilyOf("conv"), "(", blocking.ToString(),
                                       plain ? ",src=plain)" : ")"),
                          blocking.cycles, prepare, plain});
    }
  }
}

}  // namespace opserve::gemm
