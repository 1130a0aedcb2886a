#include "core/ops/reorder.h"

#include "absl/base/no_destructor.h"

namespace opserve {

const OpSchema& ReorderSchema() {
  static const absl::NoDestructor<OpSchema> schema(
      OpSchema("reorder").Properties(kMovesData).Tunable("reorder"));
  return *schema;
}

Problem ReorderProblem(const TensorType& from, Layout to) {
  return {.schema = &ReorderSchema(),
          .inputs = {{"X", from}},
          .outputs = {from.WithLayout(to)},
          .fixed_layouts = true};
}

}  // namespace opserve
