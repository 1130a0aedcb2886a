#ifndef OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_
#define OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "core/formats/onnx/node_state.h"
#include "onnx/onnx_pb.h"

namespace onnx {
class OpSchema;
}  // namespace onnx

namespace opserve::onnx_import {

// The variables of a graph or of a body, and the builder that its ops go to. Types are inferred
// only once somebody asks for one, which for most models nobody does.
class Scope final : public Surroundings {
 public:
  explicit Scope(const OpRegistry& ops) : builder_(ops) {}
  explicit Scope(Scope* outer) : builder_(outer->builder_.NewBody()), outer_(outer) {}

  GraphBuilder& builder() { return builder_; }

  absl::Status Define(const Var& name);
  bool Sees(const Var& name) const;

  // Where types come from. The messages must outlive the scope.
  void Declare(const onnx::ValueInfoProto& info);
  void Declare(const Var& name, onnx::TypeProto type) { types_[name] = std::move(type); }
  void Declare(const Var& name, const onnx::TensorProto& value);
  void InferLater(const onnx::NodeProto& node, const onnx::OpSchema& schema);

  // Empty if unknown.
  onnx::TypeProto TypeOf(const Var& name);

  // Says that `name` is just another name for `source`, so that ConstantOf sees through it.
  void Alias(const Var& name, const Var& source);

  Var NewName() override;
  Tensor ConstantOf(const Var& var) override;
  std::optional<DType> KnownDType(const Var& var) override;
  std::optional<Shape> KnownShape(const Var& var) override;

 private:
  struct Variable {
    Var source;
    const onnx::TensorProto* small_value = nullptr;
  };

  Scope* Owner(const Var& name);
  onnx::TypeProto* FindType(const Var& name);
  void InferPending();
  void Infer(const onnx::NodeProto& node, const onnx::OpSchema& schema);

  GraphBuilder builder_;
  Scope* outer_ = nullptr;
  absl::flat_hash_map<Var, Variable> variables_;
  absl::node_hash_map<Var, onnx::TypeProto> types_;
  std::vector<std::pair<const onnx::NodeProto*, const onnx::OpSchema*>> pending_;
  int64_t names_made_ = 0;
};

// With -1 for a dimension that is not a number.
Shape ToShape(const onnx::TensorShapeProto& shape);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_
