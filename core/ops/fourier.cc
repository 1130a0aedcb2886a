// Discrete Fourier transforms. The last dimension holds a real number, or a real and an imaginary.

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

constexpr int64_t kMaxLength = 1 << 20;
// A transform's work is its length times the sum of that length's prime factors.
constexpr int64_t kMaxPrimeFactor = 8192;

absl::Status CheckSignal(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const Dims shape = op.Type("X").shape;
  if (shape.size() >= 2 && (shape.back() == 1 || shape.back() == 2)) return absl::OkStatus();
  return InvalidArgument("input X must end in a signal's axis and one of 1 or 2 parts, not be ",
                         ToString(shape));
}

// Sets the attribute "length" to a single value, and returns it.
absl::StatusOr<int64_t> ResolveLength(OpContext& op, Dim fallback) {
  const Ints& given = op.attrs().IntList("length");
  const int64_t length = given.empty() ? fallback.Pin() : given[0];
  if (length < 1 || length > kMaxLength) {
    return OutOfRange("the transform's length is ", length, ", outside [1, ", kMaxLength, "]");
  }
  int64_t rest = length;
  for (int64_t factor = 2; factor <= kMaxPrimeFactor; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest > 1) {
    return Unimplemented("the transform's length ", length, " has a prime factor over ",
                         kMaxPrimeFactor);
  }
  op.attrs().Set("length", Ints{length});
  return length;
}

absl::Status CheckTransformWork(Dim transforms, int64_t length) {
  int64_t sum_of_factors = 1;
  for (int64_t rest = length, factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) sum_of_factors += factor;
  }
  return CheckWork({kCellWork, transforms, length, sum_of_factors});
}

absl::Status InferDft(OpContext& op) {
  ABSL_RETURN_IF_ERROR(CheckSignal(op));
  SymbolicType type = op.Type("X").WithLayout(Layout::kPlain);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, type.rank()));
  if (axis == type.rank() - 1) {
    return OutOfRange("attribute 'axis' names the last axis, which holds a number's parts");
  }
  const bool onesided = op.attrs().Bool("onesided");
  const bool to_real = onesided && op.attrs().Bool("inverse");
  if (onesided && type.shape.back() != (to_real ? 2 : 1)) {
    return InvalidArgument("attribute 'onesided' needs a real signal or a complex spectrum");
  }
  const Dim size = type.shape[axis];
  ABSL_ASSIGN_OR_RETURN(const int64_t length, ResolveLength(op, to_real ? 2 * (size - 1) : size));
  const Dim lines =
      ProductBefore(type.shape, axis) * ProductAfter(type.shape, axis) / type.shape.back();
  ABSL_RETURN_IF_ERROR(CheckTransformWork(lines, length));
  type.shape[axis] = onesided && !to_real ? length / 2 + 1 : length;
  type.shape.back() = to_real ? 1 : 2;
  op.AddOutput(type);
  return absl::OkStatus();
}

absl::Status InferShortTimeDft(OpContext& op) {
  if (const Dims real = op.Type("X").shape; real.size() == 2) {
    op.SetInput("X", op.Reshape(op.Input("X"), {real[0], real[1], 1}));
    ABSL_RETURN_IF_ERROR(op.status());
  }
  ABSL_RETURN_IF_ERROR(CheckSignal(op));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 3));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Window"}));
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(
      const int64_t length,
      ResolveLength(op, op.Has("Window") ? op.Type("Window").elements() : x.shape[1]));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Window", {length}));
  if (length > x.shape[1]) {
    return InvalidArgument("a frame of ", length, " does not fit a signal of ", x.shape[1]);
  }
  const Dim frames = (x.shape[1] - length) / op.attrs().Int("step") + 1;
  const int64_t bins = op.attrs().Bool("onesided") ? length / 2 + 1 : length;
  ABSL_RETURN_IF_ERROR(CheckTransformWork(x.shape[0] * frames, length));
  op.AddOutput(x.WithShape({x.shape[0], frames, bins, 2}));
  return absl::OkStatus();
}

AttrSpec LengthAttr(const char* doc) {
  return IntsAttr("length", doc).Default(Ints()).Length({0, 1});
}

}  // namespace

absl::Status RegisterFourierOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("dft")
          .Doc("The discrete Fourier transform along an axis.")
          .Input("X", "[..., 1] real or [..., 2] complex numbers.")
          .Output("Out", "Complex numbers, or real ones from a one-sided inverse.")
          .Attr(IntAttr("axis", "Any but the last.").Default(-2))
          .Attr(LengthAttr("If given, the signal is cut or padded with zeros to this length."))
          .Attr(BoolAttr("inverse", "Transform back, dividing by the length.").Default(false))
          .Attr(BoolAttr("onesided",
                         "The spectrum is the first length / 2 + 1 bins of a real "
                         "signal's.")
                    .Default(false))
          .Infer(InferDft),
      OpSchema("short_time_dft")
          .Doc("The discrete Fourier transform of each frame of a signal.")
          .Input("X",
                 "[batch, samples] or [batch, samples, 1] real, or [batch, samples, 2] complex "
                 "numbers.")
          .Input("Window", "Multiplies each frame.", kOptional)
          .Output("Out", "[batch, frames, bins, 2].")
          .Attr(IntAttr("step", "The samples from one frame's start to the next's.").AtLeast(1))
          .Attr(LengthAttr("A frame's samples; by default the window's, or else the signal's."))
          .Attr(BoolAttr("onesided", "Keep the first length / 2 + 1 bins.").Default(true))
          .Infer(InferShortTimeDft),
  });
}

}  // namespace opserve
