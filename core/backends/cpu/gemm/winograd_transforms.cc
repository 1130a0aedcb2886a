// Winograd's minimal filtering evaluates at the points 0, +-a, +-b, +-c and infinity, in this
// order. For two outputs there is only a, which is 1. For four, a and b are 1/sqrt(2) and sqrt(2),
// which lose fewer digits than the usual 1 and 2. For six they are 1, 1/2 and 2.

#include <algorithm>
#include <numbers>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/gemm/winograd_transforms.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include "core/backends/cpu/gemm/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::gemm::HWY_NAMESPACE {
namespace {

constexpr double kA = std::numbers::sqrt2 / 2;
constexpr double kB = std::numbers::sqrt2;

// factor * x + y
HWY_INLINE Vec Axpy(double factor, Vec x, Vec y) { return hn::MulAdd(Splat(factor), x, y); }
HWY_INLINE Vec Times(double factor, Vec x) { return hn::Mul(Splat(factor), x); }

HWY_INLINE void InputPass(const Vec (&in)[4], Vec (&out)[4]) {
  out[0] = hn::Sub(in[0], in[2]);
  out[1] = hn::Add(in[2], in[1]);
  out[2] = hn::Sub(in[2], in[1]);
  out[3] = hn::Sub(in[3], in[1]);
}

HWY_INLINE void InputPass(const Vec (&in)[6], Vec (&out)[6]) {
  const Vec even_a = Axpy(-2, in[2], in[4]);
  const Vec odd_a = Axpy(-2, in[1], in[3]);
  const Vec even_b = Axpy(-0.5, in[2], in[4]);
  const Vec odd_b = Axpy(-0.5, in[1], in[3]);
  out[0] = Axpy(-2.5, in[2], hn::Add(in[0], in[4]));
  out[1] = Axpy(kA, odd_a, even_a);
  out[2] = hn::NegMulAdd(Splat(kA), odd_a, even_a);
  out[3] = Axpy(kB, odd_b, even_b);
  out[4] = hn::NegMulAdd(Splat(kB), odd_b, even_b);
  out[5] = Axpy(-2.5, in[3], hn::Add(in[1], in[5]));
}

HWY_INLINE void InputPass(const Vec (&in)[8], Vec (&out)[8]) {
  // x^4 + square * x^2 + constant is 0 at the four other points.
  const auto pair = [&](double point, double square, double constant, Vec* to) OPSERVE_INLINE {
    const Vec even = Axpy(constant, in[2], Axpy(square, in[4], in[6]));
    const Vec odd = Axpy(constant, in[1], Axpy(square, in[3], in[5]));
    to[0] = Axpy(point, odd, even);
    to[1] = hn::NegMulAdd(Splat(point), odd, even);
  };
  out[0] = Axpy(5.25, hn::Sub(in[4], in[2]), hn::Sub(in[0], in[6]));
  pair(1, -4.25, 1, &out[1]);
  pair(0.5, -5, 4, &out[3]);
  pair(2, -1.25, 0.25, &out[5]);
  out[7] = Axpy(5.25, hn::Sub(in[3], in[5]), hn::Sub(in[7], in[1]));
}

// The filter's polynomial at +-point, over the product of that point's distances to the others.
HWY_INLINE void Evaluate(const Vec (&in)[3], double point, double distances, Vec* out) {
  const Vec even = Axpy(point * point, in[2], in[0]);
  out[0] = Times(1 / distances, Axpy(point, in[1], even));
  out[1] = Times(1 / distances, Axpy(-point, in[1], even));
}

HWY_INLINE void FilterPass(const Vec (&in)[3], Vec (&out)[4]) {
  out[0] = in[0];
  Evaluate(in, 1, 2, &out[1]);
  out[3] = in[2];
}

HWY_INLINE void FilterPass(const Vec (&in)[3], Vec (&out)[6]) {
  out[0] = in[0];
  Evaluate(in, kA, -1.5, &out[1]);
  Evaluate(in, kB, 6, &out[3]);
  out[5] = in[2];
}

// The points +-2 are 32 times their usual size, so that no output magnifies a point. The check of
// accuracy relies on that.
HWY_INLINE void FilterPass(const Vec (&in)[3], Vec (&out)[8]) {
  out[0] = in[0];
  Evaluate(in, 1, -4.5, &out[1]);
  Evaluate(in, 0.5, 1.40625, &out[3]);
  Evaluate(in, 2, 90.0 / 32, &out[5]);
  out[7] = in[2];
}

HWY_INLINE void OutputPass(const Vec (&in)[4], Vec (&out)[2]) {
  out[0] = hn::Add(in[0], hn::Add(in[1], in[2]));
  out[1] = hn::Add(in[3], hn::Sub(in[1], in[2]));
}

HWY_INLINE void OutputPass(const Vec (&in)[6], Vec (&out)[4]) {
  const Vec even_a = hn::Add(in[1], in[2]);
  const Vec odd_a = Times(kA, hn::Sub(in[1], in[2]));
  const Vec even_b = hn::Add(in[3], in[4]);
  const Vec odd_b = Times(kB, hn::Sub(in[3], in[4]));
  out[0] = hn::Add(in[0], hn::Add(even_a, even_b));
  out[1] = hn::Add(odd_a, odd_b);
  out[2] = Axpy(0.5, even_a, hn::Add(even_b, even_b));
  out[3] = Axpy(0.5, odd_a, Axpy(2, odd_b, in[5]));
}

HWY_INLINE void OutputPass(const Vec (&in)[8], Vec (&out)[6]) {
  const Vec even[3] = {hn::Add(in[1], in[2]), hn::Add(in[3], in[4]), hn::Add(in[5], in[6])};
  const Vec odd[3] = {hn::Sub(in[1], in[2]), hn::Sub(in[3], in[4]), hn::Sub(in[5], in[6])};
  HWY_UNROLL(6) for (int i = 0; i < 6; ++i) {
    const Vec* const terms = i % 2 == 0 ? even : odd;
    out[i] = Axpy(1.0 / (32 >> i), terms[2], Axpy(1.0 / (1 << i), terms[1], terms[0]));
  }
  out[0] = hn::Add(out[0], in[0]);
  out[5] = hn::Add(out[5], in[7]);
}

// Applies `pass` down each column that `load` gives, then across each line, which goes to `store`.
template <int kInLines, int kInPixels, int kLines, int kPixels>
HWY_INLINE void Transform(const auto& load, const auto& pass, const auto& store) {
  Vec between[kLines][kInPixels];
  HWY_UNROLL(8) for (int x = 0; x < kInPixels; ++x) {
    Vec in[kInLines];
    Vec out[kLines];
    HWY_UNROLL(8) for (int y = 0; y < kInLines; ++y) in[y] = load(y * kInPixels + x);
    pass(in, out);
    HWY_UNROLL(8) for (int y = 0; y < kLines; ++y) between[y][x] = out[y];
  }
  HWY_UNROLL(8) for (int y = 0; y < kLines; ++y) {
    Vec out[1][kPixels];
    pass(between[y], out[0]);
    store(y, out);
  }
}

template <int kPixels>
HWY_INLINE void StorePoints(const Vec (&values)[kPixels], float*& out, int64_t stride) {
  HWY_UNROLL(8) for (const Vec& value : values) {
    hn::StoreU(value, Tag(), out);
    out += stride;
  }
}

template <int kHeight, int kWidth>
struct Transforms {
  static void Input(const float* const* pixels, int64_t channels, float* out, int64_t stride) {
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t channel = std::min(next, channels - kLanes);
      float* to = out + channel;
      Transform<kHeight + 2, kWidth + 2, kHeight + 2, kWidth + 2>(
          [&](int pixel) OPSERVE_INLINE {
            const float* const from = pixels[pixel] + channel;
            // Prefetch the pixels that the next tile to the right reads and this one does not.
            if (pixel % (kWidth + 2) >= 2) __builtin_prefetch(from + kWidth * channels, 0, 2);
            return hn::LoadU(Tag(), from);
          },
          [](const auto& in, auto& result) OPSERVE_INLINE { InputPass(in, result); },
          [&](int /*y*/, const auto& line) OPSERVE_INLINE { StorePoints(line[0], to, stride); });
    }
  }

  static void Filter(const float* taps, int64_t channels, float* out, int64_t stride) {
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t channel = std::min(next, channels - kLanes);
      float* to = out + channel;
      Transform<3, 3, kHeight + 2, kWidth + 2>(
          [&](int tap) OPSERVE_INLINE { return hn::LoadU(Tag(), taps + tap * channels + channel); },
          [](const auto& in, auto& result) OPSERVE_INLINE { FilterPass(in, result); },
          [&](int /*y*/, const auto& line) OPSERVE_INLINE { StorePoints(line[0], to, stride); });
    }
  }

  static HWY_INLINE void StoreLine(const OutputTile& tile, int64_t offset, Vec bias,
                                   Vec (&line)[1][kWidth]) {
    const float* const residual = tile.epilogue.residual;
    HWY_UNROLL(6) for (int x = 0; x < kWidth; ++x) {
      const int64_t at = offset + x * tile.pixel_stride;
      const int64_t in_next_tile = at + kWidth * tile.pixel_stride;
      __builtin_prefetch(tile.out + in_next_tile, 1, 2);
      line[0][x] = hn::Add(line[0][x], bias);
      if (residual == nullptr || x >= tile.pixels) continue;
      __builtin_prefetch(residual + in_next_tile, 0, 2);
      line[0][x] = hn::Add(line[0][x], hn::LoadU(Tag(), residual + at));
    }
    Activate(tile.epilogue.activation, line);
    HWY_UNROLL(6) for (int x = 0; x < kWidth; ++x) {
      if (x < tile.pixels) hn::StoreU(line[0][x], Tag(), tile.out + offset + x * tile.pixel_stride);
    }
  }

  static bool Output(const OutputTile& given) {
    const OutputTile tile = given;  // A local copy, so that stores cannot alias it.
    Vec peak = Splat(0);
    Vec sizes[kHeight][kWidth];
    for (auto& line : sizes) std::ranges::fill(line, Splat(0));
    for (int64_t next = 0; next < tile.channels; next += kLanes) {
      const int64_t channel = std::min(next, tile.channels - kLanes);
      const float* const in = tile.in + channel;
      const Vec bias = LoadBias(tile.epilogue, channel);
      const Vec scale = hn::LoadU(Tag(), tile.scales + channel);
      Vec largest[2] = {Splat(0), Splat(0)};
      Transform<kHeight + 2, kWidth + 2, kHeight, kWidth>(
          [&](int point) OPSERVE_INLINE {
            const Vec value = hn::LoadU(Tag(), in + point * tile.stride);
            Vec& own = largest[point / (kWidth + 2) % 2];
            own = hn::Max(own, hn::Abs(value));
            return value;
          },
          [](const auto& points, auto& result) OPSERVE_INLINE { OutputPass(points, result); },
          [&](int y, auto& line) OPSERVE_INLINE {
            if (y >= tile.lines) return;
            HWY_UNROLL(6) for (int x = 0; x < kWidth; ++x) {
              sizes[y][x] = hn::MulAdd(hn::Abs(line[0][x]), scale, sizes[y][x]);
            }
            StoreLine(tile, y * tile.line_stride + channel, bias, line);
          });
      peak = hn::Max(peak, hn::Mul(hn::Max(largest[0], largest[1]), scale));
    }
    return IsAccurate(tile, hn::ReduceMax(Tag(), peak), sizes);
  }

  // The maximum in `peak` may drop a NaN, but the sums in `sizes` keep it.
  static HWY_INLINE bool IsAccurate(const OutputTile& tile, float peak,
                                    const Vec (&sizes)[kHeight][kWidth]) {
    const auto each_pixel = [&](const auto& visit) OPSERVE_INLINE {
      for (int64_t y = 0; y < tile.lines; ++y) {
        for (int64_t x = 0; x < tile.pixels; ++x) visit(sizes[y][x]);
      }
    };
    const auto suffices = [&](Vec size) OPSERVE_INLINE {
      return peak <= tile.max_ratio * hn::ReduceSum(Tag(), size);
    };
    Vec total = Splat(0);
    Vec least = sizes[0][0];
    each_pixel([&](Vec size) OPSERVE_INLINE {
      total = hn::Add(total, size);
      least = hn::Min(least, size);
    });
    if (!hn::AllTrue(Tag(), hn::IsFinite(total)) || peak > tile.max_point) return false;
    // This lower bound usually saves a sum across the lanes for each pixel.
    if (suffices(least)) return true;
    bool accurate = true;
    each_pixel([&](Vec size) OPSERVE_INLINE { accurate &= suffices(size); });
    return accurate;
  }
};

HWY_INLINE auto WithTransforms(TileShape tile, const auto& use) {
  if (tile.height == 2) return use(Transforms<2, 2>());
  if (tile.width == 2) return use(Transforms<4, 2>());
  if (tile.width == 4) return use(Transforms<4, 4>());
  return use(Transforms<6, 6>());
}

}  // namespace

void InputLoop(TileShape tile, const float* const* pixels, int64_t channels, float* out,
               int64_t stride) {
  WithTransforms(tile, [&](auto kind) HWY_ATTR { kind.Input(pixels, channels, out, stride); });
}

void FilterLoop(TileShape tile, const float* taps, int64_t channels, float* out, int64_t stride) {
  WithTransforms(tile, [&](auto kind) HWY_ATTR { kind.Filter(taps, channels, out, stride); });
}

bool OutputLoop(TileShape tile, const OutputTile& output) {
  return WithTransforms(tile, [&](auto kind) HWY_ATTR { return kind.Output(output); });
}

}  // namespace opserve::gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::gemm {

HWY_EXPORT(InputLoop);
HWY_EXPORT(FilterLoop);
HWY_EXPORT(OutputLoop);

void TransformInput(TileShape tile, const float* const* pixels, int64_t channels, float* out,
                    int64_t stride) {
  HWY_DYNAMIC_DISPATCH(InputLoop)(tile, pixels, channels, out, stride);
}

void TransformFilter(TileShape tile, const float* taps, int64_t channels, float* out,
                     int64_t stride) {
  HWY_DYNAMIC_DISPATCH(FilterLoop)(tile, taps, channels, out, stride);
}

bool TransformOutput(TileShape tile, const OutputTile& output) {
  return HWY_DYNAMIC_DISPATCH(OutputLoop)(tile, output);
}

}  // namespace opserve::gemm
#endif  // HWY_ONCE
