#ifndef OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
#define OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/graph/typed_graph.h"
#include "core/compiler/kernel_chooser.h"
#include "core/compiler/plan.h"
#include "core/compiler/shared_storage.h"

namespace opserve {

// Turns a typed graph's nodes into steps, with the reorders and transfers that they need.
class PlanBuilder {
 public:
  using ReorderChooser = absl::FunctionRef<absl::StatusOr<Choices>(const Problem&)>;

  PlanBuilder(const TypedGraph& graph, const PlanContext& context, WeightPool& weights,
              ReorderChooser choose_reorder);

  // Nodes are added in order, each by one of these.
  absl::Status AddKernel(const TypedNode& node, const Choices& choices, size_t option);
  absl::Status AddView(const TypedNode& node, View view);
  void AddEmpty(const TypedNode& node);

  absl::StatusOr<Plan> Finish() &&;

 private:
  // One of the forms in which a value exists.
  struct Copy {
    Layout layout;
    bool on_host;
    StorageId storage;
  };

  absl::StatusOr<StorageId> Obtain(ValueId id, Layout layout, bool on_host);
  const Copy* FindCopy(ValueId id, Layout layout, bool on_host) const;
  absl::StatusOr<StorageId> PlaceConstant(ValueId id, Layout layout, bool on_host);
  absl::Status AddReorder(ValueId id, Layout layout);
  StorageId AddTransfer(ValueId id, Copy source);
  StorageId AddCopy(ValueId id, Layout layout, bool on_host);
  StorageId AddStorage(Storage storage);
  size_t PlaceInArena(Storage::Kind arena, std::span<const SharedStorage::Place> places);

  const TypedGraph& graph_;
  const PlanContext& context_;
  WeightPool& weights_;
  const ReorderChooser choose_reorder_;
  std::vector<std::vector<Copy>> copies_;
  SharedStorage shared_;
  Plan plan_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
