#ifndef OPSERVE_CORE_FORMATS_ONNX_CONVERTER_H_
#define OPSERVE_CORE_FORMATS_ONNX_CONVERTER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/graph/attribute.h"
#include "core/tensor/tensor.h"

namespace opserve::onnx_import {

// A variable's name. The empty one stands for an absent input.
using Var = std::string;
using Vars = std::vector<Var>;

// Attributes of our op whose values are a variable's elements. An absent variable is skipped.
using TensorAttrs = std::vector<std::pair<std::string, Var>>;

// Slots of our op by name. Absent variables are skipped.
using NamedSlots = std::vector<std::pair<std::string, Vars>>;

struct NodeState;

// The inputs and attributes of the DequantizeLinear that has made a variable.
struct Dequantized {
  Var values;
  Var scale;
  Var zero_point;
  int64_t axis = 1;
  int64_t block_size = 0;
  int64_t bits = 8;
};

// A converter's view of one ONNX node. The converter reads the node's attributes and inputs, and
// emits the opserve ops that compute it:
//
//   absl::Status ConvertTranspose(OnnxNode& node) {
//     const Ints order = node.IntList("perm");
//     return node.Return(node.Emit("transpose2", {node.Input(0)}, {{"axis", order}}));
//   }
//
// No method returns an error. After a failure it returns a placeholder, and the first error is
// reported once the converter returns. A converter refuses a node by returning Unimplemented("mode
// ", Quote(mode)); the importer adds the op's type. The node is also refused if the converter
// leaves an input unread, a named output unset, or an attribute unread that differs from ONNX's
// default.
//
// Only the importing thread may use it.
class OnnxNode {
 public:
  explicit OnnxNode(NodeState& state) : state_(state) {}

  const std::string& type() const;
  int opset() const;  // Of the node's domain. At least 7 for ONNX's own.

  // The getters without a fallback give ONNX's default, and are an error if there is none.
  bool HasAttr(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {});
  bool Bool(std::string_view name, std::optional<bool> fallback = {});
  double Float(std::string_view name, std::optional<double> fallback = {});
  std::string String(std::string_view name);
  std::string String(std::string_view name, std::string fallback);
  Ints IntList(std::string_view name);
  Ints IntList(std::string_view name, Ints fallback);
  Floats FloatList(std::string_view name);
  Floats FloatList(std::string_view name, Floats fallback);
  Strings StringList(std::string_view name, Strings fallback);
  const Attribute* FindAttr(std::string_view name);  // Of any type, or ONNX's default, or null.
  Tensor TensorAttr(std::string_view name);          // Unset if absent.
  // For one of ONNX's dtype numbers. Refuses a dtype that we lack.
  DType DTypeAttr(std::string_view name, std::optional<DType> fallback = {});
  // Says that these attributes do not change the result.
  void Ignore(std::initializer_list<std::string_view> names);

  size_t input_count() const;
  bool HasInput(size_t index) const;
  Var Input(size_t index);          // An error if absent.
  Var OptionalInput(size_t index);  // Also the way to ignore an input.
  Vars Inputs();                    // All of them, of which none may be absent.
  // For a parameter that later opsets moved from an attribute to an input. Returns a constant with
  // the attribute's value if the node has the attribute, and otherwise the optional input.
  Var AttrOrInput(std::string_view name, size_t index);

  // The type that the model declares for a variable, with -1 for an unknown dimension. Dtypes are
  // also inferred. Many models declare nothing, so prefer to emit an op whose shape rule decides.
  std::optional<DType> KnownDType(const Var& var);
  std::optional<Shape> KnownShape(const Var& var);
  // Whether it is an input of the whole model, and one without an initializer.
  bool IsModelInput(const Var& var) const;
  // Whether it is a constant, perhaps renamed or quantised.
  bool IsConstant(const Var& var) const;
  std::optional<Dequantized> FindDequantized(const Var& var) const;

  // `inputs` fill the op's slots in order; a duplicable slot takes all the rest. Returns the first
  // output.
  Var Emit(std::string_view op, const Vars& inputs, const Attributes& attrs = {},
           const TensorAttrs& tensor_attrs = {});
  // Returns all but the intermediate outputs, with `pieces` of them for a duplicable slot.
  Vars EmitAll(std::string_view op, const Vars& inputs, const Attributes& attrs = {},
               const TensorAttrs& tensor_attrs = {}, size_t pieces = 1);
  // Returns a variable for each of the slots `outputs`. Name a duplicable one once per variable.
  Vars EmitNamed(std::string_view op, const NamedSlots& inputs,
                 const std::vector<std::string_view>& outputs, const Attributes& attrs = {},
                 const TensorAttrs& tensor_attrs = {});

  Var Constant(Tensor tensor);
  // A single element fills the whole tensor.
  Var Constant(const TensorType& type, const Floats& elements);
  Var IntConstant(const TensorType& type, const Ints& elements);
  Var Scalar(double value, DType dtype = DType::kFloat32);  // 0-D.
  Var Int64Scalar(int64_t value);                           // 0-D.
  Var Int64List(const Ints& values);                        // 1-D.
  Var ScalarLike(double value, const Var& like);            // 0-D, of `like`'s dtype.
  Var Cast(const Var& var, DType dtype);
  Var CastLike(const Var& var, const Var& like);
  Var ShapeOf(const Var& var);
  Var Reshape(const Var& var, const Ints& shape);  // A 0 keeps a size.
  Var Add(const Var& x, const Var& y);             // `y` may be absent.
  Var Mul(const Var& x, const Var& y);

  size_t output_count() const;
  bool HasOutput(size_t index) const;
  // An output that the model does not name is dropped.
  void SetOutput(size_t index, const Var& var);
  // These set the first output, or the first few, and return OK.
  absl::Status Return(const Var& var);
  absl::Status ReturnAll(const Vars& vars);
  // A converter returns this to discard what it emitted and use ONNX's function for the op instead.
  absl::Status Expand();

 private:
  NodeState& state_;
};

using Converter = std::function<absl::Status(OnnxNode&)>;

// By op type. Outside ONNX's own domain that is, for example, "com.microsoft.Gelu". An op without a
// converter is expanded if ONNX defines it as a function, and otherwise refused.
using ConverterTable = std::map<std::string, Converter, std::less<>>;

// Makes a converter for an ONNX op that matches our `op`: the same inputs in the same order, and
// one output. `fixed` attributes are always set. `renamed` maps ONNX's attribute names to ours;
// those that the node omits get ONNX's defaults.
Converter Rename(std::string op, Attributes fixed = {},
                 std::map<std::string, std::string> renamed = {});

std::optional<DType> DTypeFromOnnx(int64_t number);
int OnnxNumber(DType dtype);
std::string OnnxDTypeName(int64_t number);

void RegisterBasicConverters(ConverterTable& table);
void RegisterMathConverters(ConverterTable& table);
void RegisterIndexingConverters(ConverterTable& table);
void RegisterLayerConverters(ConverterTable& table);
void RegisterDetectionConverters(ConverterTable& table);
void RegisterFusedConverters(ConverterTable& table);
void RegisterFusedAttentionConverters(ConverterTable& table);
void RegisterQLinearConverters(ConverterTable& table);
void RegisterRandomConverters(ConverterTable& table);

// The attributes of a convolution or a pooling.
Attributes WindowAttrs(OnnxNode& node);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_CONVERTER_H_
