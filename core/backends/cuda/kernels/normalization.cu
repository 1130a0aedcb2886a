#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/normalization.h"

namespace opserve::cuda {
namespace {

// A line that a team passes over several times.
template <typename T, int kWidth>
class Line {
 public:
  using Values = FloatPack<kWidth>;

  OPSERVE_INLINE Line(const LineArgs& args, int64_t line, Team team) : args_(args), team_(team) {
    const Divisor::Parts parts = args.inner.Divide(line);
    start_ = parts.quotient * args.length * args.inner.value() + parts.remainder;
    // Issue all loads before the first result is needed.
    team_.ForEachLane([&](int lane) {
      OPSERVE_UNROLL
      for (int load = 0; load < kKept; ++load) {
        const int position = PositionOf(lane, load);
        if (position < args_.length) kept_[lane].packs[load] = Load(position);
      }
    });
  }

  // Combines term(x) of all elements.
  template <typename Combine, typename Term>
  OPSERVE_INLINE float Fold(Combine combine, const Term& term) {
    return team_.Reduce(
        [&](int lane) {
          float total = Combine::kIdentity;
          Visit(lane, [&](int /*position*/, const Values& values) {
            total = combine(total, FoldPack(Map(values, term), combine));
          });
          return total;
        },
        combine);
  }

  // Writes result(position, values) for each pack.
  template <typename Result>
  OPSERVE_INLINE void Write(const Result& result) {
    team_.ForEachLane([&](int lane) {
      Visit(lane, [&](int position, const Values& values) {
        StorePack(args_.output, OffsetOf(position), ConvertPack<T>(result(position, values)));
      });
    });
  }

 private:
  static constexpr int kKept = LineArgs::KeptLoads(kWidth);

  struct Kept {
    Pack<T, kWidth> packs[kKept];
  };

  OPSERVE_INLINE int PositionOf(int lane, int load) const {
    return (load * team_.size() + lane) * kWidth;
  }

  OPSERVE_INLINE int64_t OffsetOf(int position) const {
    return start_ + (kWidth > 1 ? position : position * args_.inner.value());
  }

  OPSERVE_INLINE Pack<T, kWidth> Load(int position) const {
    return LoadPack<T, kWidth>(args_.input, OffsetOf(position));
  }

  template <typename Visitor>
  OPSERVE_INLINE void Visit(int lane, const Visitor& visit) {
    OPSERVE_UNROLL
    for (int load = 0; load < kKept; ++load) {
      const int position = PositionOf(lane, load);
      if (position < args_.length) visit(position, ConvertPack<float>(kept_[lane].packs[load]));
    }
    OPSERVE_NO_UNROLL
    for (int load = kKept; PositionOf(lane, load) < args_.length; ++load) {
      const int position = PositionOf(lane, load);
      visit(position, ConvertPack<float>(Load(position)));
    }
  }

  const LineArgs& args_;
  Team team_;
  int64_t start_;
  PerThread<Kept> kept_;
};

template <typename T, int kWidth>
struct Softmax : LineArgs {
  OPSERVE_INLINE void operator()(int64_t item, Team team) const {
    Line<T, kWidth> line(*this, item, team);
    const float largest = line.Fold(Larger(), [](float x) { return x; });
    const float sum = line.Fold(Sum(), [=](float x) { return expf(x - largest); });
    const float normalizer = logarithm ? logf(sum) : 1 / sum;
    line.Write([&](int /*position*/, const FloatPack<kWidth>& values) {
      if (logarithm) return Map(values, [=](float x) { return x - largest - normalizer; });
      return Map(values, [=](float x) { return expf(x - largest) * normalizer; });
    });
  }

  bool logarithm;
};

template <typename T, int kWidth>
struct LayerNorm : LineArgs {
  static OPSERVE_INLINE void PrefetchWeights(const LineWeights& weights, int64_t position) {
    if (weights.data == nullptr) return;
    const int64_t offset = position * (weights.float32 ? sizeof(float) : sizeof(T));
    Prefetch(static_cast<const char*>(weights.data) + offset);
  }

  static OPSERVE_INLINE FloatPack<kWidth> Read(const LineWeights& weights, int position) {
    if (std::is_same_v<T, float> || weights.float32) {
      return LoadPack<float, kWidth>(weights.data, position);
    }
    return LoadFloats<T, kWidth>(weights.data, position);
  }

  OPSERVE_INLINE void operator()(int64_t item, Team team) const {
    // Without a prefetch, the loads of the weights would start only after both reductions.
    team.ForEachLane([&](int lane) {
      const int position = std::min(lane * kWidth, length - 1);
      PrefetchWeights(scale, position);
      PrefetchWeights(bias, position);
    });
    Line<T, kWidth> line(*this, item, team);
    const auto size = static_cast<float>(length);
    const float mean = line.Fold(Sum(), [](float x) { return x; }) / size;
    // A second pass: the mean of the squares would cancel where the mean is large.
    const float squares = line.Fold(Sum(), [=](float x) { return (x - mean) * (x - mean); });
    const float factor = 1 / sqrtf(squares / size + epsilon);
    line.Write([&](int position, const FloatPack<kWidth>& values) {
      FloatPack<kWidth> result = Map(values, [=](float x) { return (x - mean) * factor; });
      if (scale.data != nullptr) result = Zip(result, Read(scale, position), Times());
      if (bias.data != nullptr) result = Zip(result, Read(bias, position), Sum());
      return result;
    });
  }

  float epsilon;
  LineWeights scale;
  LineWeights bias;
};

}  // namespace

void LaunchSoftmax(const Launch& launch, const LineArgs& lines, bool logarithm) {
  ForFloatPack(lines.dtype, lines.packed, [&]<typename T, int kWidth>(Pack<T, kWidth>) {
    ForEachItemInTeams(launch, lines.count, lines.team_size, Softmax<T, kWidth>{lines, logarithm});
  });
}

void LaunchLayerNorm(const Launch& launch, const LineArgs& lines, float epsilon, LineWeights scale,
                     LineWeights bias) {
  ForFloatPack(lines.dtype, lines.packed, [&]<typename T, int kWidth>(Pack<T, kWidth>) {
    ForEachItemInTeams(launch, lines.count, lines.team_size,
                       LayerNorm<T, kWidth>{lines, epsilon, scale, bias});
  });
}

}  // namespace opserve::cuda
