#ifndef OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
#define OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/kernel_chooser.h"
#include "core/compiler/plan.h"
#include "core/compiler/storage_aliasing.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Converts a typed graph's nodes into steps, and inserts the reorders and transfers that they need.
// Not thread-safe.
class PlanBuilder {
 public:
  using ReorderChooser = absl::FunctionRef<absl::StatusOr<KernelChoices>(const Problem&)>;

  PlanBuilder(const TypedGraph& graph, const CompileContext& context, WeightPool& weights,
              ReorderChooser choose_reorder);

  // Call one of these for each node, in the graph's order.
  absl::Status AddKernel(const TypedNode& node, const KernelChoices& choices, size_t option);
  absl::Status AddView(const TypedNode& node, View view);
  void AddEmpty(const TypedNode& node);

  absl::StatusOr<Plan> Finish() &&;

 private:
  // A value in one layout, on the host or on the device. A value may have several copies.
  struct Copy {
    Layout layout;
    bool on_host;
    StorageId storage;
  };

  absl::StatusOr<StorageId> GetOrCreateCopy(ValueId id, Layout layout, bool on_host);
  const Copy* FindCopy(ValueId id, Layout layout, bool on_host) const;
  absl::StatusOr<StorageId> PlaceConstant(ValueId id, Layout layout, bool on_host);
  absl::Status AddReorder(ValueId id, Layout layout);
  StorageId AddTransfer(ValueId id, Copy source);
  StorageId AddCopy(ValueId id, Layout layout, bool on_host);
  StorageId AddStorage(Storage storage);
  size_t PlaceInArena(Storage::Kind arena, std::span<const StorageAliasing::Alias> aliases);

  const TypedGraph& graph_;
  const CompileContext& context_;
  WeightPool& weights_;
  const ReorderChooser choose_reorder_;
  std::vector<std::vector<Copy>> copies_;
  StorageAliasing aliasing_;
  Plan plan_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_BUILDER_H_
