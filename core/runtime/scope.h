#ifndef OPSERVE_CORE_RUNTIME_SCOPE_H_
#define OPSERVE_CORE_RUNTIME_SCOPE_H_

#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/compiler/model.h"

namespace opserve {

// The values of one request, layered over the model's constants. A feed with a constant's name
// overrides that constant for this request only. Not thread-safe.
class Scope {
 public:
  // Checks the feeds against the model's inputs. A sole input need not be named.
  static absl::StatusOr<Scope> Create(const Model& model, const NamedTensors& feeds);

  // Likewise, but some inputs may be missing.
  static absl::StatusOr<Scope> CreatePartial(const Model& model, const NamedTensors& feeds);

  // Creates the scope of a branch's or loop's body, whose inputs are given by position.
  static absl::StatusOr<Scope> ForBody(const Model& body, std::span<const Tensor> inputs);

  void Set(ValueId id, Tensor value) { own_[id] = std::move(value); }
  const Tensor& Get(ValueId id) const;

  // Whether the value is this request's, and not the model's.
  bool Owns(ValueId id) const { return own_.contains(id); }

  size_t fed_bytes() const { return fed_bytes_; }

  // Names the feeds whose shapes are not what the model's file declares, as a likely cause of an
  // error. Empty if there are none.
  std::string DescribeUnexpectedShapes() const;

 private:
  explicit Scope(const Model& model) : graph_(model.graph()) {}

  absl::Status Feed(ValueId id, const Tensor& tensor);
  absl::Status CheckFed(ValueId id) const;

  const Graph& graph_;
  absl::flat_hash_map<ValueId, Tensor> own_;
  size_t fed_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_SCOPE_H_
