// Random tensors. They are eager, so no pass can fold one into a constant or merge two of them.

#include <cmath>
#include <random>

#include "core/base/limits.h"
#include "core/graph/eager_context.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

std::mt19937_64 GeneratorFor(const EagerContext& op) {
  const int64_t seed = op.attrs().Int("seed");
  const bool repeats = seed != 0 || op.services().deterministic;
  std::random_device entropy;
  std::seed_seq seeds = {repeats ? static_cast<uint32_t>(seed) : entropy(),
                         repeats ? static_cast<uint32_t>(seed >> 32) : entropy(),
                         op.services().random_ops_run++};
  return std::mt19937_64(seeds);
}

absl::Status Draw(EagerContext& op) {
  const Tensor& sizes = op.Input("Shape");
  const DType dtype = op.Input("Like").type().dtype;
  if (IsFloat(sizes.type().dtype) || sizes.type().rank() != 1 || !IsFloat(dtype)) {
    return InvalidArgument("input Shape must be a list of integers and input Like a float, not ",
                           ToString(sizes.type()), " and ", Name(dtype));
  }
  ABSL_RETURN_IF_ERROR(CheckRank(sizes.type().elements()));
  TensorType type{dtype};
  for (int64_t i = 0; i < sizes.type().elements(); ++i) type.shape.push_back(sizes.IntAt(i));
  ABSL_ASSIGN_OR_RETURN(const Tensor out, op.NewOutput(type));
  std::mt19937_64 generator = GeneratorFor(op);
  std::normal_distribution<double> normal;
  const bool is_normal = op.attrs().String("distribution") == "normal";
  const double scale = op.attrs().Float("scale");
  const double offset = op.attrs().Float("offset");
  // With no more digits than the dtype has, a uniform number never rounds up to 1.
  const int digits = dtype == DType::kFloat64 ? 53 : dtype == DType::kFloat32 ? 24 : 8;
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    const double unit =
        is_normal ? normal(generator)
                  : std::ldexp(static_cast<double>(generator() >> (64 - digits)), -digits);
    StoreFloat(dtype, out.data(), i, unit * scale + offset);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterRandomOps(OpRegistry& registry) {
  return registry.Add(
      OpSchema("random")
          .Doc("Random numbers, times `scale` and plus `offset`. Paddle has no such op.")
          .Input("Shape", "The sizes of Out.")
          .Input("Like", "Any tensor of Out's dtype, which is a float.")
          .Output("Out", "New numbers in each run, unless it has a seed or is deterministic.")
          .Attr(StringAttr("distribution", "The standard normal, or uniform in [0, 1).")
                    .OneOf({"normal", "uniform"}))
          .Attr(FloatAttr("scale", "Multiplies each number.").Default(1.0))
          .Attr(FloatAttr("offset", "Is then added.").Default(0.0))
          .Attr(IntAttr("seed", "If it is not 0, each run gives the same numbers.").Default(0))
          .Eager(Draw));
}

}  // namespace opserve
