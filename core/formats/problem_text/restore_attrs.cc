#include "core/formats/problem_text/restore_attrs.h"

#include <algorithm>

namespace opserve::problem_text {
namespace {

template <typename T>
T AttrOr(const ProblemSyntax& syntax, std::string_view name, const T& fallback) {
  const ProblemSyntax::Attr* const attr = syntax.FindAttr(name);
  const T* const value = attr == nullptr ? nullptr : std::get_if<T>(&attr->value);
  return value == nullptr ? fallback : *value;
}

// The attribute gets the output's token, so that an error about it points at the output.
void SetDerivedAttr(ProblemSyntax& syntax, std::string_view name, Attribute value) {
  std::erase_if(syntax.attrs,
                [name](const ProblemSyntax::Attr& attr) { return attr.name == name; });
  syntax.attrs.push_back({syntax.outputs[0].token, name, std::move(value)});
}

void RestoreConvTranspose(ProblemSyntax& syntax, const Shape& output) {
  if (output.size() == 4 && AttrOr(syntax, "output_size", Ints()).empty() &&
      AttrOr(syntax, "output_padding", Ints()).empty() &&
      AttrOr(syntax, "data_format", std::string()) != "NHWC") {
    SetDerivedAttr(syntax, "output_size", Ints{output[2], output[3]});
  }
}

void RestorePad(ProblemSyntax& syntax, const Shape& input, const Shape& output) {
  const Ints before = AttrOr(syntax, "before", Ints());
  if (before.size() != input.size() || output.size() != input.size()) return;
  Ints paddings;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t first = std::clamp(before[axis], -kMaxElements, kMaxElements);
    paddings.insert(paddings.end(), {first, output[axis] - input[axis] - first});
  }
  if (syntax.FindAttr("paddings") == nullptr) SetDerivedAttr(syntax, "paddings", paddings);
}

// If the output size came from a tensor, the scale may not reproduce it, so pass the size again.
void RestoreInterpolation(ProblemSyntax& syntax) {
  const Ints size = {AttrOr(syntax, "out_h", int64_t{0}), AttrOr(syntax, "out_w", int64_t{0})};
  if (syntax.inputs.size() > 1 || std::ranges::min(size) <= 0) return;
  syntax.inputs.push_back({syntax.outputs[0].token, "OutSize", {DType::kInt64, {2}}, true, size});
}

}  // namespace

bool IsReduction(const OpSchema& schema) { return schema.name().starts_with("reduce_"); }

ProblemSyntax RestoreAttrs(ProblemSyntax syntax, const OpSchema& schema) {
  if (syntax.outputs.empty() || syntax.inputs.empty()) return syntax;
  const TensorType output = syntax.outputs[0].type;
  const std::string& op = schema.name();
  if (op == "conv2d_transpose") RestoreConvTranspose(syntax, output.shape);
  if (op == "pad") RestorePad(syntax, syntax.inputs[0].type.shape, output.shape);
  if (op == "nearest_interp_v2" || op == "bilinear_interp_v2") RestoreInterpolation(syntax);
  if (IsReduction(schema) && schema.FindAttr("out_dtype").ok() &&
      syntax.FindAttr("out_dtype") == nullptr) {
    SetDerivedAttr(syntax, "out_dtype", PaddleNumber(output.dtype));
  }
  return syntax;
}

}  // namespace opserve::problem_text
