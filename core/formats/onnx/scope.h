#ifndef OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_
#define OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/formats/onnx/node_state.h"
#include "core/formats/onnx/value_type.h"

namespace opserve::onnx_import {

// The variables of a graph or of a body, and the builder that receives its ops. Not thread-safe.
class Scope final : public GraphContext {
 public:
  explicit Scope(const OpRegistry& ops) : builder_(ops) {}
  explicit Scope(Scope* outer) : builder_(outer->builder_.NewBody()), outer_(outer) {}

  GraphBuilder& builder() { return builder_; }

  absl::Status Define(const Var& name);
  absl::Status DefineModelInput(const Var& name);
  bool IsVisible(const Var& name) const;

  // Adds to what is known of a variable.
  void Declare(const Var& name, ValueType type);
  void InferOutputs(const onnx::NodeProto& node, const onnx::OpSchema& schema);

  // Notes what later converters may ask about the outputs of a node that has been converted.
  void Record(const NodeState& node);

  // An initializer of 4-bit integers is held in bytes, which only DequantizeLinear may read.
  void MarkFourBits(const Var& name) { four_bits_.insert(name); }
  bool HasFourBits(const Var& name) const;

  ValueType TypeOf(const Var& name) const;

  Var NewName() override;
  std::optional<DType> KnownDType(const Var& var) override;
  std::optional<Shape> KnownShape(const Var& var) override;
  bool IsModelInput(const Var& var) const override;
  bool IsConstant(const Var& var) const override;
  std::optional<Dequantized> FindDequantized(const Var& var) const override;

 private:
  GraphBuilder builder_;
  Scope* outer_ = nullptr;
  absl::flat_hash_set<Var> variables_;
  absl::flat_hash_set<Var> model_inputs_;
  absl::flat_hash_map<Var, ValueType> types_;
  absl::flat_hash_set<Var> computed_constants_;
  absl::flat_hash_set<Var> four_bits_;
  absl::flat_hash_map<Var, Dequantized> dequantized_;
  int64_t names_made_ = 0;
};

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_SCOPE_H_
