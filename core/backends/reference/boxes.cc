#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"
#include "core/ops/work.h"

namespace opserve::reference {
namespace {

// In these kernels axis 0 runs across and axis 1 down, as a box's coordinates do.

absl::Status PriorBox(const Problem& problem, const KernelArgs& args) {
  const Attributes& attrs = problem.attrs;
  const Shape& shape = problem.output().shape;
  const Floats& sizes = attrs.FloatList("sizes");
  const Floats& variances = attrs.FloatList("variances");
  const Ints& image = attrs.IntList("image");
  const double offset = attrs.Float("offset");
  const bool clip = attrs.Bool("clip");
  std::array step = {attrs.Float("step_w"), attrs.Float("step_h")};
  if (step[0] == 0 || step[1] == 0) {
    step = {static_cast<double>(image[0]) / shape[1], static_cast<double>(image[1]) / shape[0]};
  }
  for (int64_t i = 0; i < Product(shape); ++i) {
    const int64_t axis = i % 2;
    const int64_t cell = i / 4 / shape[2];
    const int64_t position = axis == 0 ? cell % shape[1] : cell / shape[1];
    const double half = sizes[i / 4 % shape[2] * 2 + axis] / 2;
    const double corner =
        ((position + offset) * step[axis] + (i % 4 < 2 ? -half : half)) / image[axis];
    Writer(problem, args, 0).SetFloat(i, clip ? std::clamp(corner, 0.0, 1.0) : corner);
    Writer(problem, args, 1).SetFloat(i, variances[i % 4]);
  }
  return absl::OkStatus();
}

absl::Status BoxCoder(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.output().shape;
  const bool encode = problem.attrs.String("code_type") == "encode_center_size";
  const bool prior_per_row = problem.attrs.Int("axis") == 1;
  const double pixel = problem.attrs.Bool("box_normalized") ? 0 : 1;
  const Floats& shared = problem.attrs.FloatList("variance");
  const int own = problem.Find("PriorBoxVar");
  const Reader priors(problem, args);
  const Reader targets(problem, args, problem.Find("TargetBox"));
  const Writer out(problem, args);
  const auto variance = [&](int64_t index) {
    if (own >= 0) return Reader(problem, args, own).Float(index);
    return shared.empty() ? 1.0 : shared[index % 4];
  };
  ParallelFor(shape[0] * shape[1], shape[0] * shape[1] > 512, [&](int64_t box) {
    const int64_t row = box / shape[1];
    for (const int axis : {0, 1}) {
      const int64_t prior = (prior_per_row ? row : box % shape[1]) * 4 + axis;
      const int64_t at = box * 4 + axis;
      const double size = priors.Float(prior + 2) - priors.Float(prior) + pixel;
      const double centre = priors.Float(prior) + size / 2;
      if (encode) {
        const double low = targets.Float(row * 4 + axis);
        const double high = targets.Float(row * 4 + axis + 2);
        out.SetFloat(at, ((low + high) / 2 - centre) / size / variance(prior));
        out.SetFloat(at + 2, std::log(std::abs((high - low + pixel) / size)) / variance(prior + 2));
      } else {
        const double middle = centre + variance(prior) * targets.Float(at) * size;
        const double half = std::exp(variance(prior + 2) * targets.Float(at + 2)) * size / 2;
        out.SetFloat(at, middle - half);
        out.SetFloat(at + 2, middle + half - pixel);
      }
    }
  });
  return absl::OkStatus();
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

absl::Status YoloBox(const Problem& problem, const KernelArgs& args) {
  const Attributes& attrs = problem.attrs;
  const Shape& shape = problem.input().shape;
  const Ints& anchors = attrs.IntList("anchors");
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t classes = attrs.Int("class_num");
  const int64_t cells = shape[2] * shape[3];
  const bool iou_aware = attrs.Bool("iou_aware");
  const bool clip = attrs.Bool("clip_bbox");
  const double iou_weight = attrs.Float("iou_aware_factor");
  const double threshold = attrs.Float("conf_thresh");
  const double stretch = attrs.Float("scale_x_y");
  const auto stride = static_cast<double>(attrs.Int("downsample_ratio"));
  const Reader x(problem, args);
  const Reader image_sizes(problem, args, 1);
  const Writer boxes(problem, args, 0);
  const Writer scores(problem, args, 1);
  ParallelFor(shape[0] * count * cells, [&](int64_t box) {
    const int64_t image = box / cells / count;
    const int64_t anchor = box / cells % count;
    const int64_t cell = box % cells;
    const auto channel = [&](int64_t c) { return x.Float((image * shape[1] + c) * cells + cell); };
    const int64_t first = (iou_aware ? count : 0) + anchor * (5 + classes);
    double confidence = Sigmoid(channel(first + 4));
    if (iou_aware) {
      confidence =
          std::pow(confidence, 1 - iou_weight) * std::pow(Sigmoid(channel(anchor)), iou_weight);
    }
    const bool dropped = confidence < threshold;
    for (const int axis : {0, 1}) {
      const double extent = image_sizes.Float(image * 2 + 1 - axis);
      const double pixels_per_cell = extent / shape[3 - axis];
      const int64_t position = axis == 0 ? cell % shape[3] : cell / shape[3];
      const double centre = position + (Sigmoid(channel(first + axis)) - 0.5) * stretch + 0.5;
      const double half =
          std::exp(channel(first + 2 + axis)) * anchors[anchor * 2 + axis] / stride / 2;
      double low = (centre - half) * pixels_per_cell;
      double high = (centre + half) * pixels_per_cell;
      if (clip) {
        low = std::fmax(low, 0);
        high = std::fmin(high, extent - 1);
      }
      boxes.SetFloat(box * 4 + axis, dropped ? 0 : low);
      boxes.SetFloat(box * 4 + axis + 2, dropped ? 0 : high);
    }
    for (int64_t c = 0; c < classes; ++c) {
      scores.SetFloat(box * classes + c,
                      dropped ? 0 : confidence * Sigmoid(channel(first + 5 + c)));
    }
  });
  return absl::OkStatus();
}

// The samples that one region takes along one axis. They are placed in T, as Paddle and ONNX
// Runtime place them, because their number is a rounded quotient.
template <typename T>
struct AxisSamples {
  struct Sample {
    int64_t low;
    int64_t high;
    T weight;  // Of the pixel at `high`.
  };

  absl::Status Place(const Problem& problem, const Reader& rois, int64_t roi, int axis) {
    constexpr int kMaxSamples = 1 << 20;
    const bool aligned = problem.attrs.Bool("aligned");
    const int64_t ratio = problem.attrs.Int("sampling_ratio");
    const auto scale = static_cast<float>(problem.attrs.Float("spatial_scale"));
    const auto corner = [&](int index) -> T {
      return static_cast<T>(rois.Float(roi * 4 + index)) * scale - (aligned ? T{0.5} : T{0});
    };
    const int64_t pixels = problem.input().shape[3 - axis];
    bins.assign(problem.output().shape[3 - axis], {});
    const T start = corner(axis);
    const T size = aligned ? corner(axis + 2) - start : std::max<T>(corner(axis + 2) - start, 1);
    if (!std::isfinite(start) || !std::isfinite(size) || (ratio <= 0 && size > kMaxSamples)) {
      return OutOfRange("input ROIs: region ", roi, " starts at ", start, " and spans ", size,
                        " pixels, but must be finite and span at most ", kMaxSamples);
    }
    const T bin_size = size / bins.size();
    per_bin = ratio > 0 ? ratio : static_cast<int64_t>(std::ceil(std::max<T>(bin_size, 0)));
    inside = 0;
    for (size_t bin = 0; bin < bins.size(); ++bin) {
      for (int64_t i = 0; i < per_bin; ++i) {
        T at = start + bin * bin_size + (i + T{0.5}) * bin_size / per_bin;
        if (!(at >= -1 && at <= pixels)) continue;
        at = std::max<T>(at, 0);
        const int64_t low = std::min(static_cast<int64_t>(at), pixels - 1);
        const int64_t high = std::min(low + 1, pixels - 1);
        bins[bin].push_back({low, high, low == high ? 0 : at - low});
        ++inside;
      }
    }
    return absl::OkStatus();
  }

  int64_t per_bin = 0;
  double inside = 0;                      // The number of samples in `bins`.
  std::vector<std::vector<Sample>> bins;  // Without the samples outside the image, which are 0.
};

template <typename T>
void PoolRegion(const T* image, int64_t width, const std::array<AxisSamples<T>, 2>& axes,
                bool largest, T* out) {
  const int64_t count = std::max<int64_t>(axes[0].per_bin * axes[1].per_bin, 1);
  for (const auto& rows : axes[1].bins) {
    for (const auto& columns : axes[0].bins) {
      const bool all_inside = std::ssize(rows) * std::ssize(columns) == count;
      T result = largest && all_inside ? -HUGE_VALF : 0;
      for (const auto& y : rows) {
        for (const auto& x : columns) {
          const T a = (1 - y.weight) * (1 - x.weight) * image[y.low * width + x.low];
          const T b = (1 - y.weight) * x.weight * image[y.low * width + x.high];
          const T c = y.weight * (1 - x.weight) * image[y.high * width + x.low];
          const T d = y.weight * x.weight * image[y.high * width + x.high];
          result = largest ? std::max({result, a, b, c, d}) : result + (a + b + c + d);
        }
      }
      *out++ = largest ? result : result / count;
    }
  }
}

// Fills in the image of each region.
absl::Status FindImages(const Problem& problem, const KernelArgs& args, std::span<int64_t> images) {
  const int64_t batch = problem.input().shape[0];
  std::ranges::fill(images, 0);
  if (const int slot = problem.Find("BatchIndices"); slot >= 0) {
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      images[i] = Reader(problem, args, slot).Int(i);
      if (images[i] < 0 || images[i] >= batch) {
        return OutOfRange("input BatchIndices holds ", images[i], ", outside [0, ", batch, ")");
      }
    }
  } else if (const int counts = problem.Find("RoisNum"); counts >= 0) {
    std::span<int64_t> rest = images;
    int64_t image = 0;
    for (; image < batch; ++image) {
      const int64_t count = Reader(problem, args, counts).Int(image);
      if (count < 0 || count > std::ssize(rest)) break;
      std::ranges::fill(rest.first(count), image);
      rest = rest.subspan(count);
    }
    if (image < batch || !rest.empty()) {
      return InvalidArgument("input RoisNum must hold counts that add up to ", images.size());
    }
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status RoiAlign(const Problem& problem, const KernelArgs& args) {
  const Shape& in = problem.input().shape;
  const Shape& out = problem.output().shape;
  const bool largest = problem.attrs.String("mode") == "max";
  const std::span images(static_cast<int64_t*>(args.scratch), out[0]);
  ABSL_RETURN_IF_ERROR(FindImages(problem, args, images));
  std::array<AxisSamples<T>, 2> axes;
  double samples = 0;
  for (int64_t roi = 0; roi < out[0]; ++roi) {
    for (const int axis : {0, 1}) {
      ABSL_RETURN_IF_ERROR(axes[axis].Place(problem, Reader(problem, args, 1), roi, axis));
      samples += axes[axis].per_bin * std::ssize(axes[axis].bins);
    }
    // The amount of work depends on the regions' values, so the shape rule cannot check it.
    samples += in[1] * axes[0].inside * axes[1].inside;
    ABSL_RETURN_IF_ERROR(CheckOpWork(kCellWork * samples));
    ParallelFor(in[1], in[1] >= 16, [&](int64_t channel) {
      PoolRegion(args.input<T>() + (images[roi] * in[1] + channel) * in[2] * in[3], in[3], axes,
                 largest, args.output<T>() + (roi * in[1] + channel) * out[2] * out[3]);
    });
  }
  return absl::OkStatus();
}

size_t RoiAlignScratch(const Problem& problem) {
  return problem.output().shape[0] * sizeof(int64_t);
}

}  // namespace

void RegisterBoxKernels(KernelRegistry& registry) {
  Register(registry, "prior_box", kFloatDTypes, PriorBox);
  Register(registry, "box_coder", kFloatDTypes, BoxCoder);
  Register(registry, "yolo_box", kFloatDTypes, YoloBox);
  Register(registry, "roi_align", std::array{DType::kFloat32}, RoiAlign<float>, RoiAlignScratch);
  Register(registry, "roi_align", std::array{DType::kFloat64}, RoiAlign<double>, RoiAlignScratch);
}

}  // namespace opserve::reference
