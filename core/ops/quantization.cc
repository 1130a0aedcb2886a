#include "core/ops/quantization.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/base/numbers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

constexpr int64_t kDerived = -1;

// Converts Scale to float32, 0-D if there is only one value, and gives ZeroPoint the same shape.
absl::Status ResolveScales(OpContext& op, DType quantized) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Scale"));
  const SymbolicType x = op.Type("X");
  const SymbolicType scale = op.Type("Scale");
  const int64_t block = op.attrs().Int("block_size");
  Dims shape;
  if (scale.elements() == 1 && scale.rank() <= 1) {
    op.attrs() = {{"axis", int64_t{0}}, {"block_size", int64_t{0}}};
    if (op.Type("ZeroPoint").elements() != 1) return ExpectShape(op, "ZeroPoint", scale.shape);
  } else {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, x.rank()));
    shape = block == 0 ? Dims{x.shape[axis]} : x.shape;
    if (block > 0) shape[axis] = CeilDiv(shape[axis], block);
    for (const char* slot : {"Scale", "ZeroPoint"}) {
      ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, shape));
    }
  }
  if (op.Has("ZeroPoint") && op.Type("ZeroPoint").dtype != quantized) {
    return InvalidArgument("input ZeroPoint must be ", Name(quantized), ", not ",
                           Name(op.Type("ZeroPoint").dtype));
  }
  op.SetInput("Scale", Cast(op, op.Reshape(op.Input("Scale"), shape), DType::kFloat32));
  op.SetInput("ZeroPoint", op.Has("ZeroPoint") ? op.Reshape(op.Input("ZeroPoint"), shape)
                                               : op.IntConstant({quantized, shape}, {0}));
  return absl::OkStatus();
}

absl::StatusOr<DType> OutputDType(OpContext& op, DType derived) {
  const int64_t number = op.attrs().Int("out_dtype");
  if (number == kDerived) return derived;
  if (const std::optional<DType> dtype = DTypeFromPaddle(number)) return *dtype;
  return InvalidArgument("attribute 'out_dtype' is ", number, ": it must be -1 or a dtype number");
}

absl::Status InferQuantize(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_ASSIGN_OR_RETURN(
      const DType dtype,
      OutputDType(op, op.Has("ZeroPoint") ? op.Type("ZeroPoint").dtype : DType::kUInt8));
  if (!IsByte(dtype) && dtype != DType::kInt16 && dtype != DType::kUInt16) {
    return InvalidArgument("input ZeroPoint or attribute 'out_dtype' asks for ", Name(dtype),
                           ", not int8, uint8, int16 or uint16");
  }
  ABSL_RETURN_IF_ERROR(ResolveScales(op, dtype));
  op.SetInput("X", Cast(op, op.Input("X"), DType::kFloat32));
  op.AddOutput({dtype, op.Type("X").shape});
  return absl::OkStatus();
}

absl::Status InferDequantize(OpContext& op) {
  const SymbolicType x = op.Type("X");
  if (!IsByte(x.dtype) && x.dtype != DType::kInt16 && x.dtype != DType::kUInt16 &&
      x.dtype != DType::kInt32) {
    return InvalidArgument("input X must be int8, uint8, int16, uint16 or int32, not ",
                           Name(x.dtype));
  }
  ABSL_ASSIGN_OR_RETURN(const DType dtype, OutputDType(op, op.Type("Scale").dtype));
  ABSL_RETURN_IF_ERROR(ResolveScales(op, x.dtype));
  if (!IsFloat(dtype)) {
    return InvalidArgument("attribute 'out_dtype' asks for ", Name(dtype), ", not for floats");
  }
  op.AddOutput({DType::kFloat32, x.shape});
  op.Replace(Cast(op, op.TakeResult(), dtype));
  return absl::OkStatus();
}

absl::Status InferQuantizationRange(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  op.SetInput("X", Cast(op, op.Input("X"), DType::kFloat32));
  op.AddOutput({DType::kFloat32, {}});
  op.AddOutput({DType::kUInt8, {}});
  return absl::OkStatus();
}

// Gives a factor the shape `stored`, and a zero point that is constant along the axis `summed`.
absl::Status ResolveFactor(OpContext& op, const std::string& slot, const Dims& stored,
                           size_t summed) {
  const DType dtype = op.Type(slot).dtype;
  ABSL_RETURN_IF_ERROR(ExpectBytes(op, slot));
  const std::string zero_slot = slot + "ZeroPoint";
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {slot, zero_slot}));
  const ValueId zero = op.Has(zero_slot) ? op.Input(zero_slot) : op.IntConstant({dtype, {}}, {0});
  Dims shape = op.Type(zero).shape;
  if (shape.size() == 1 && summed + 1 == stored.size()) shape.push_back(1);
  shape = PadToRank(shape, stored.size());
  const auto fits = [](Dim size, Dim full) { return size == 1 || size == full; };
  if (!std::ranges::equal(shape, stored, fits) || shape[summed] != 1) {
    return InvalidArgument("input ", zero_slot, " of shape ", ToString(op.Type(zero).shape),
                           " does not fit ", slot, " of shape ", ToString(op.Type(slot).shape));
  }
  op.SetInput(slot, op.Reshape(op.Input(slot), stored));
  op.SetInput(zero_slot, op.Reshape(zero, shape));
  return absl::OkStatus();
}

ValueId Centered(OpContext& op, const std::string& slot, DType dtype) {
  return op.Emit("elementwise_sub",
                 {Cast(op, op.Input(slot), dtype), Cast(op, op.Input(slot + "ZeroPoint"), dtype)});
}

// For factors of any shape, neither of which can be packed in advance.
ValueId MultiplyAsFloats(OpContext& op, int64_t depth) {
  // float32 holds a sum of this many products of two 9-bit numbers exactly.
  constexpr int64_t kExactDepth = 256;
  constexpr int64_t kMaxParts = 64;
  const DType dtype = depth <= kExactDepth * kMaxParts ? DType::kFloat32 : DType::kInt32;
  const ValueId x = Centered(op, "X", dtype);
  const ValueId y = Centered(op, "Y", dtype);
  if (depth <= kExactDepth || dtype == DType::kInt32) {
    return Cast(op, op.Emit("matmul_v2", {x, y}), DType::kInt32);
  }
  ValueId sum = kNoValue;
  for (int64_t first = 0; first < depth; first += kExactDepth) {
    const auto part = [&](ValueId whole, int64_t axis) {
      return op.Emit(
          "slice", {whole},
          {{"axes", Ints{axis}}, {"starts", Ints{first}}, {"ends", Ints{first + kExactDepth}}});
    };
    const ValueId term = Cast(op, op.Emit("matmul_v2", {part(x, -1), part(y, -2)}), DType::kInt32);
    sum = sum == kNoValue ? term : op.Emit("elementwise_add", {sum, term});
  }
  return sum;
}

absl::Status InferIntegerMatmul(OpContext& op) {
  const SymbolicType x = op.Type("X");
  const SymbolicType y = op.Type("Y");
  if (x.rank() == 0 || y.rank() == 0) return InvalidArgument("X and Y must not be scalars");
  const int64_t rank = std::max({x.rank(), y.rank(), int64_t{2}});
  const Dims a = PadToRank(x.shape, rank);
  const Dims b = PadToRank(y.rank() == 1 ? Dims{y.shape[0], 1} : y.shape, rank);
  if (a[rank - 1] != b[rank - 2]) {
    return InvalidArgument("X has ", a[rank - 1], " columns but Y has ", b[rank - 2], " rows");
  }
  ABSL_RETURN_IF_ERROR(ResolveFactor(op, "X", a, rank - 1));
  ABSL_RETURN_IF_ERROR(ResolveFactor(op, "Y", b, rank - 2));
  ABSL_ASSIGN_OR_RETURN(Dims shape,
                        Broadcast(Dims(a.begin(), a.end() - 2), Dims(b.begin(), b.end() - 2)));
  Dims result = shape;
  if (x.rank() > 1) result.push_back(a[rank - 2]);
  if (y.rank() > 1) result.push_back(b[rank - 1]);
  shape.insert(shape.end(), {a[rank - 2], b[rank - 1]});
  ABSL_RETURN_IF_ERROR(CheckWork({a[rank - 1]}, shape));
  const bool has_weights = op.ConstantOf(op.Input("Y")) && op.ConstantOf(op.Input("YZeroPoint")) &&
                           ProductBefore(b, rank - 2) == 1 && op.Type("XZeroPoint").elements() == 1;
  const ValueId product =
      has_weights ? op.Emit("quantized_matmul",
                            {op.Input("X"), op.Reshape(op.Input("Y"), {b[rank - 2], b[rank - 1]}),
                             op.Input("XZeroPoint"), op.Input("YZeroPoint")})
                  : MultiplyAsFloats(op, a[rank - 1].Pin());
  op.Replace(op.Reshape(product, result));
  return absl::OkStatus();
}

absl::Status InferQuantizedAdd(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBytes(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Y", x.shape));
  ABSL_RETURN_IF_ERROR(ResolveByteRange(op, x.dtype));
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

OpSchema Affine(std::string name, std::string x_doc, std::string dtype_doc) {
  return OpSchema(std::move(name))
      .Input("X", std::move(x_doc))
      .Input("Scale", "One value, one per position along `axis`, or one per block.")
      .Input("ZeroPoint", "Of Scale's shape and the quantised dtype; 0 if absent.", kOptional)
      .Output("Y", "Of X's shape.")
      .Attr(IntAttr("axis", "The axis along which the scale varies.").Default(1))
      .Attr(IntAttr("block_size",
                    "If not 0, Scale has X's shape, but with this many positions along `axis` "
                    "sharing one.")
                .Default(0)
                .AtLeast(0))
      .Attr(IntAttr("out_dtype", std::move(dtype_doc)).Default(kDerived))
      .TestFloats({"Scale"}, Always({1, 2, 1.0 / 32}));
}

}  // namespace

AffineParams::AffineParams(const Problem& problem)
    : inner(problem.input().elements()), block(problem.attrs.Int("block_size")) {
  if (const TensorType& scale = problem.input(1); scale.rank() > 0) {
    const int64_t axis = problem.attrs.Int("axis");
    extent = problem.input().shape[axis];
    inner = ProductAfter(problem.input().shape, axis);
    if (block > 0) blocks = scale.shape[axis];
  }
  const DType dtype = problem.input(2).dtype;
  const float values = std::ldexp(1.0F, static_cast<int>(8 * SizeOf(dtype)));
  low = IsUnsigned(dtype) ? 0 : -values / 2;
  high = low + values - 1;
}

UInt8Range::UInt8Range(float low, float high)
    : scale(low == high ? 1 : (high - low) / 255),
      zero_point(static_cast<uint8_t>(std::nearbyint(std::fmin(std::fmax(-low / scale, 0), 255)))) {
}

QuantizedAddParams::QuantizedAddParams(const Problem& problem)
    : x_factor(static_cast<float>(problem.attrs.Float("x_factor"))),
      y_factor(static_cast<float>(problem.attrs.Float("y_factor"))),
      offset(static_cast<float>(problem.attrs.Float("offset"))),
      low(static_cast<float>(problem.attrs.Int("low"))),
      high(static_cast<float>(problem.attrs.Int("high"))) {}

absl::Status ExpectBytes(const OpContext& op, std::string_view slot) {
  const DType dtype = op.Type(slot).dtype;
  if (IsByte(dtype)) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must be int8 or uint8, not ", Name(dtype));
}

OpSchema WithByteRange(OpSchema schema) {
  return schema.Attr(IntAttr("low", "The least value of a quantised result.").Default(-128))
      .Attr(IntAttr("high", "The greatest.").Default(255));
}

absl::Status ResolveByteRange(OpContext& op, DType dtype) {
  const int64_t least = dtype == DType::kInt8 ? -128 : 0;
  Attributes& attrs = op.attrs();
  for (const char* name : {"low", "high"}) {
    attrs.Set(name, std::clamp(attrs.Int(name), least, least + 255));
  }
  if (attrs.Int("low") <= attrs.Int("high")) return absl::OkStatus();
  return InvalidArgument("attribute 'low' is ", attrs.Int("low"), ", above attribute 'high'");
}

absl::Status RegisterQuantizationOps(OpRegistry& registry) {
  return registry.AddAll({
      Affine("quantize_affine", "Numbers.",
             "Paddle's number for an 8-bit or 16-bit integer; -1 for ZeroPoint's dtype, or else "
             "uint8.")
          .Doc("round(X / Scale) + ZeroPoint, in float32. Halves go to the even number, and the "
               "result saturates.")
          .Infer(InferQuantize),
      Affine("dequantize_affine", "int8, uint8, int16, uint16 or int32.",
             "Paddle's number for a floating-point dtype; -1 for Scale's.")
          .Doc("(X - ZeroPoint) * Scale, in float32.")
          .Infer(InferDequantize),
      OpSchema("quantization_range")
          .Doc("The scale and the zero point with which uint8 covers 0 and all of a tensor.")
          .Input("X", "Floats.")
          .Output("Scale", "A float32 scalar; 1 if X is all zeros.")
          .Output("ZeroPoint", "A uint8 scalar.", kOptional)
          .Infer(InferQuantizationRange),
      OpSchema("matmul_integer")
          .Doc("The exact product of X - XZeroPoint and Y - YZeroPoint, as numpy.matmul.")
          .Input("X", "An int8 or uint8 vector, matrix or batch of matrices.")
          .Input("Y", "Likewise.")
          .Input("XZeroPoint", "Of X's dtype: one value, or one per row.", kOptional)
          .Input("YZeroPoint", "Of Y's dtype: one value, or one per column.", kOptional)
          .Output("Out", "int32, which wraps.")
          .Heavy()
          .Infer(InferIntegerMatmul),
      WithByteRange(OpSchema("quantized_add"))
          .Doc("round(X * x_factor + Y * y_factor + offset), for a sum of quantised tensors.")
          .Input("X", "int8 or uint8.")
          .Input("Y", "Of X's shape and dtype.")
          .Output("Out", "Likewise.")
          .Attr(FloatAttr("x_factor", "X's scale over that of Out.").Default(1.0))
          .Attr(FloatAttr("y_factor", "Y's scale over that of Out.").Default(1.0))
          .Attr(FloatAttr("offset", "Accounts for the three zero points.").Default(0.0))
          .Properties(kBitExact)
          .Infer(InferQuantizedAdd),
  });
}

}  // namespace opserve
