// quantized_matmul, and quantized_conv2d as a product of windows and weights.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/backends/cpu/gemm/blocking.h"
#include "core/backends/cpu/gemm/byte_weights.h"
#include "core/backends/cpu/gemm/dense_conv.h"
#include "core/backends/cpu/gemm/quantized_stage.h"
#include "core/base/numbers.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kMaxBlockRows = 256;

// A matmul is a convolution of one pixel for each row.
struct Geometry {
  explicit Geometry(const Problem& problem) {
    if (problem.schema->family() == "matmul") {
      inputs = problem.input(1).shape[0];
      outputs = problem.input(1).shape[1];
      pixels = problem.output().elements() / outputs;
      input_stride = outputs;
      return;
    }
    const ConvParams conv(problem);
    window = conv.window;
    groups = conv.groups;
    inputs = conv.group_inputs;
    outputs = conv.group_outputs;
    pixels = conv.batch * window[0].output * window[1].output;
    input_stride = window[0].kernel * window[1].kernel;
    output_stride = input_stride * inputs;
    pointwise = DenseConv::IsPointwise(conv);
  }

  int64_t channels() const { return groups * inputs; }
  int64_t panels() const { return CeilDiv(outputs, 2 * VectorLanes()); }
  // How many taps of a line lie side by side in memory.
  int64_t joined_taps() const {
    return window[1].dilation == 1 && groups == 1 ? window[1].kernel : 1;
  }
  int64_t run_bytes() const { return RoundUp(joined_taps() * inputs, kWordBytes); }
  int64_t runs() const { return window[0].kernel * window[1].kernel / joined_taps(); }
  int64_t words() const { return RoundUp<int64_t>(runs() * run_bytes() / kWordBytes, 2); }

  ByteWeights::Source Source() const {
    std::vector<int64_t> depth(words() * kWordBytes, -1);
    for (int64_t run = 0; run < runs(); ++run) {
      for (int64_t i = 0; i < joined_taps() * inputs; ++i) {
        depth[run * run_bytes() + i] = i % inputs * input_stride + run * joined_taps() + i / inputs;
      }
    }
    return {groups, outputs, output_stride, std::move(depth),
            groups == 1 && inputs % (2 * kWordBytes) == 0};
  }

  // For rows in an image whose lines lie `pitch` apart.
  std::vector<Run> Runs(int64_t pitch) const {
    std::vector<Run> all;
    for (int64_t tap = 0; tap < runs() * joined_taps(); tap += joined_taps()) {
      all.push_back({tap / window[1].kernel * window[0].dilation * pitch +
                         tap % window[1].kernel * window[1].dilation * channels(),
                     run_bytes()});
    }
    return all;
  }

  std::vector<int32_t> WordOffsets(int64_t pitch) const {
    std::vector<int32_t> offsets;
    for (const Run run : Runs(pitch)) {
      for (int64_t i = 0; i < run.length; i += kWordBytes) {
        offsets.push_back(static_cast<int32_t>(run.offset + i));
      }
    }
    offsets.resize(words());
    return offsets;
  }

  Window window;
  int64_t groups = 1;
  int64_t inputs;  // For each group, as `outputs` is.
  int64_t outputs;
  int64_t pixels;
  int64_t input_stride;  // In the weights.
  int64_t output_stride = 1;
  bool pointwise = true;
  bool plain_input = false;  // Only for a picture of three colours.
};

// A block is some pixels of a pointwise problem. Otherwise it is whole lines, or part of a long
// one.
class QuantizedGemmKernel : public TaskKernel {
 public:
  QuantizedGemmKernel(const Problem& problem, const Geometry& shape, const Grid& grid,
                      int64_t block_rows, int vectors, ByteWeights weights)
      : TaskKernel(grid, shape.pixels, block_rows, weights.parts()),
        shape_(shape),
        stage_(problem),
        weights_(std::move(weights)),
        vectors_(vectors),
        width_(shape.pointwise ? block_rows : std::min(block_rows, shape.window[1].output)),
        lines_(block_rows / width_),
        pitch_(SpanOf(shape.window[1], width_) * shape.channels()),
        runs_(shape.Runs(pitch_)),
        word_offsets_(shape.WordOffsets(pitch_)),
        row_sums_(Reserve(block_rows)) {
    const int64_t band_words = SpanOf(shape.window[0], lines_) * pitch_ / kWordBytes + 2;
    band_ = Reserve(band_words);
    if (weights_.panel(0).whole) {
      checked_ = Reserve(
          std::max(2 * band_words + VectorLanes(), MaxLargeWords(block_rows, shape.words())));
    }
    for (int64_t i = 0; !shape.pointwise && i < lines_ * width_; ++i) {
      row_offsets_.push_back(i / width_ * shape.window[0].stride * pitch_ +
                             i % width_ * shape.window[1].stride * shape.channels());
    }
  }

  static int64_t SpanOf(const WindowAxis& axis, int64_t outputs) {
    return (outputs - 1) * axis.stride + axis.extent();
  }

 private:
  void RunPiece(const KernelArgs& args, const Piece& piece, float* scratch) const override {
    auto* const band = reinterpret_cast<uint8_t*>(scratch + band_);
    const Range panels = piece.PanelsOf(shape_.panels());
    const int64_t channels = shape_.channels();
    if (shape_.pointwise) {
      for (int64_t first = piece.rows.begin; first < piece.rows.end; first += width_) {
        ByteRows rows{args.input<uint8_t>() + first * channels,
                      std::min(width_, piece.rows.end - first), channels};
        // The last word of a row reaches into the next, which the last row does not have.
        if (stage_.in_flip() != 0 || shape_.inputs % kWordBytes != 0) {
          CopyFlipped(std::exchange(rows.data, band), rows.count * channels, stage_.in_flip(),
                      band);
        }
        Multiply(args, rows, first, panels, scratch);
      }
      return;
    }
    const int64_t height = shape_.window[0].output;
    const int64_t width = shape_.window[1].output;
    for (int64_t first = piece.rows.begin; first < piece.rows.end;) {
      const int64_t line = first / width % height;
      const int64_t x = first % width;
      const int64_t left = width == width_ ? 0 : x;
      const int64_t room = width == width_ ? std::min(lines_, height - line) * width - x
                                           : std::min(width_, width - x);
      const int64_t count = std::min(room, piece.rows.end - first);
      CopyBand(args, first / width / height, line, CeilDiv(x - left + count, width_), left, band);
      Multiply(args, {band, count, 0, row_offsets_.data() + (x - left)}, first, panels, scratch);
      first += count;
    }
  }

  // Copies what the outputs from (line, left) on read, and pads it with the zero point.
  void CopyBand(const KernelArgs& args, int64_t sample, int64_t line, int64_t lines, int64_t left,
                uint8_t* band) const {
    const auto& [down, across] = shape_.window;
    const int64_t channels = shape_.channels();
    const uint8_t zero = *args.input<uint8_t>(2) ^ stage_.in_flip();
    const int64_t start = (left * across.stride - across.pad_before) * channels;
    const int64_t before = std::clamp<int64_t>(-start, 0, pitch_);
    const int64_t end = std::clamp(across.input * channels - start, before, pitch_);
    const int64_t top = line * down.stride - down.pad_before;
    for (int64_t y = top; y < top + SpanOf(down, lines); ++y, band += pitch_) {
      if (y < 0 || y >= down.input || before == end) {
        std::fill_n(band, pitch_, zero);
        continue;
      }
      const int64_t from = (sample * down.input + y) * across.input * channels + start + before;
      std::fill_n(band, before, zero);
      if (shape_.plain_input) {
        const int64_t plane = down.input * across.input;
        simd::InterleaveColors(args.input<uint8_t>() + from / channels + sample * 2 * plane, plane,
                               (end - before) / channels, stage_.in_flip(), band + before);
      } else {
        CopyFlipped(args.input<uint8_t>() + from, end - before, stage_.in_flip(), band + before);
      }
      std::fill(band + end, band + pitch_, zero);
    }
  }

  void Multiply(const KernelArgs& args, const ByteRows& rows, int64_t first_row, Range panels,
                float* scratch) const {
    const int64_t width = 2 * VectorLanes();
    const int64_t stride = shape_.groups * shape_.outputs;
    const SumStage stage = stage_.SumStageOf(args);
    const auto out_at = [&](int64_t column) {
      return args.output<char>() + (first_row * stride + column) * stage.element_bytes();
    };
    BytePanelGemm gemm{.rows = rows,
                       .runs = runs_,
                       .word_offsets = word_offsets_.data(),
                       .words = std::ssize(word_offsets_),
                       .row_zero = *args.input<uint8_t>(2) ^ stage_.in_flip(),
                       .out_stride = stride};
    for (int64_t group = 0; group < shape_.groups; ++group, gemm.rows.data += shape_.inputs) {
      const int64_t base = group * shape_.panels();
      gemm.row_sums = SumRows(gemm, reinterpret_cast<int32_t*>(scratch + row_sums_));
      if (weights_.panel(0).whole) CheckRows(gemm, scratch + checked_);
      for (int64_t panel = panels.begin, next = 0; panel < panels.end; panel = next) {
        const bool two = vectors_ == 4 && panel + 1 < panels.end &&
                         shape_.outputs > (panel + 1) * width + VectorLanes();
        next = panel + (two ? 2 : 1);
        const int64_t column = group * shape_.outputs + panel * width;
        gemm.panels = {weights_.panel(base + panel), weights_.panel(base + next - 1)};
        gemm.columns = std::min(next * width, shape_.outputs) - panel * width;
        gemm.stage = stage.AtColumn(column);
        gemm.out = out_at(column);
        gemm.prefetch = weights_.panel(base + (next < panels.end ? next : panels.begin)).weights;
        MultiplyBytePanel(gemm);
      }
      const int64_t first = group * shape_.outputs;
      const Range columns = {first + panels.begin * width,
                             first + std::min(panels.end * width, shape_.outputs)};
      stage_.epilogue().ApplyUnfused(args.inputs, {first_row, first_row + rows.count}, columns,
                                     reinterpret_cast<float*>(out_at(columns.begin)));
    }
  }

  void CheckRows(BytePanelGemm& gemm, float* room) const {
    auto* const list = reinterpret_cast<int32_t*>(room);
    for (const bool chained : {true, false}) {
      gemm.rows_chained = chained;
      if (!FindLargeWords(gemm, shape_.run_bytes() / kWordBytes, list)) continue;
      gemm.large_words = list;
      return;
    }
    ByteRows& rows = gemm.rows;
    const int64_t last =
        rows.offsets != nullptr ? rows.offsets[rows.count - 1] : (rows.count - 1) * rows.stride;
    auto* const wide = reinterpret_cast<uint8_t*>(room);
    WidenWords(std::exchange(rows.data, wide), (last + word_offsets_.back()) / kWordBytes + 1,
               wide);
  }

  // Returns null if the weights need no sums.
  const int32_t* SumRows(const BytePanelGemm& gemm, int32_t* sums) const {
    if (!weights_.has_zero_points()) return nullptr;
    const BytePanel ones = weights_.panel(shape_.groups * shape_.panels());
    MultiplyBytePanel({.rows = gemm.rows,
                       .runs = gemm.runs,
                       .word_offsets = gemm.word_offsets,
                       .words = gemm.words,
                       .panels = {ones},
                       .columns = 1,
                       .out = sums,
                       .out_stride = 1,
                       .prefetch = ones.weights});
    return sums;
  }

  Geometry shape_;
  QuantizedStage stage_;
  ByteWeights weights_;
  int vectors_;
  int64_t width_;  // Of a block, in pixels of the output.
  int64_t lines_;
  int64_t pitch_;
  std::vector<gemm::Run> runs_;
  std::vector<int32_t> word_offsets_;
  std::vector<int64_t> row_offsets_;
  int64_t row_sums_;
  int64_t band_;
  int64_t checked_ = 0;  // The large words or the widened rows.
};

// Offsets in a band must fit 32 bits, and each thread has a copy.
bool HasSmallBand(const Geometry& shape) {
  constexpr double kMaxBytes = 1 << 26;
  const auto span = [](const WindowAxis& axis) {
    return static_cast<double>(
        QuantizedGemmKernel::SpanOf(axis, std::clamp<int64_t>(axis.output, 1, kMaxBlockRows)));
  };
  const double lines = shape.window[1].output >= kMaxBlockRows
                           ? static_cast<double>(shape.window[0].extent())
                           : span(shape.window[0]);
  return shape.pointwise ||
         lines * span(shape.window[1]) * static_cast<double>(shape.channels()) < kMaxBytes;
}

absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Geometry& shape,
                                                const Grid& grid, int64_t block_rows, int vectors,
                                                const PrepareContext& context) {
  const std::string format =
      absl::StrCat("bytes in ", shape.groups, " groups and runs of ", shape.joined_taps());
  const auto source = [&] { return shape.Source(); };
  ABSL_ASSIGN_OR_RETURN(
      ByteWeights packed,
      ByteWeights::Pack(problem, format, source, shape.groups * shape.panels(), context));
  return std::make_unique<QuantizedGemmKernel>(problem, shape, grid, block_rows, vectors,
                                               std::move(packed));
}

void AddVariants(const Problem& problem, const Geometry& shape, int threads, Variants& variants) {
  const auto depth = static_cast<double>(shape.words() * kWordBytes);
  const double weights =
      depth * static_cast<double>(shape.groups * shape.panels() * 2 * VectorLanes());
  const auto rows = static_cast<double>(shape.pixels);
  for (const Grid& grid : GridsFor(shape.pixels, shape.panels(), rows * weights / 2, threads)) {
    for (const int64_t block_rows : {int64_t{64}, kMaxBlockRows}) {
      const auto own_rows = static_cast<double>(CeilDiv(shape.pixels, grid.row_parts));
      const double share = static_cast<double>(CeilDiv(shape.panels(), grid.panel_parts)) /
                           static_cast<double>(shape.panels());
      // A core does about four vectors of products in a cycle. It reads about 6 bytes from memory
      // in one, and 24 from its cache, which holds the rows of a block unless they are very long.
      const double passes = std::ceil(own_rows / static_cast<double>(block_rows));
      const double spill = static_cast<double>(block_rows * shape.inputs) > 0x1p18 ? 1.05 : 1;
      const double cycles =
          share * weights * (spill * own_rows / (4 * VectorLanes()) + 1.0 / 6 + passes / 24) +
          own_rows * static_cast<double>(shape.channels()) / 8;
      for (const TileWidth& tile : TileWidthsFor(block_rows, shape.panels() / grid.panel_parts)) {
        if (tile.vectors > 2 && ByteProductsSaturate()) continue;
        const auto prepare = [=, &problem](const PrepareContext& context) {
          return Prepare(problem, shape, grid, block_rows, tile.vectors, context);
        };
        variants.push_back({absl::StrCat("quantized_gemm(split=", grid.name, ",rows=", block_rows,
                                         tile.ToString(), shape.plain_input ? ",src=plain)" : ")"),
                            cycles * tile.cost, prepare, shape.plain_input});
      }
      if (passes == 1) break;
    }
  }
}

}  // namespace

void AddQuantizedGemmVariants(const Problem& problem, int threads, Variants& variants) {
  Geometry shape(problem);
  if (!HasSmallBand(shape)) return;
  AddVariants(problem, shape, threads, variants);
  // A network's first layer gets its picture in the plain layout. Reading that saves a reorder.
  shape.plain_input = !shape.pointwise && shape.channels() == 3;
  if (shape.plain_input) AddVariants(problem, shape, threads, variants);
}

}  // namespace opserve::gemm
