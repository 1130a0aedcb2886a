#ifndef OPSERVE_CORE_COMPILER_COMPILER_H_
#define OPSERVE_CORE_COMPILER_COMPILER_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/compiler/compile_context.h"
#include "core/compiler/compiled_graph.h"
#include "core/compiler/model.h"

namespace opserve {

// One input of a segment, as a request or a model gives it.
struct SegmentInput {
  enum class Kind : uint8_t {
    kFeed,      // Its dimensions are sizes of the compiled graph.
    kSizeList,  // A few integers on which shapes depend. They are sizes of the compiled graph.
    kConstant,  // The compiled graph holds only for this very tensor.
  };

  // For a tensor that belongs to a request, and not to the model.
  static Kind KindOf(const Segment::Input& input, const TensorType& type);

  Kind kind;
  Tensor tensor;  // A feed needs only its type.
};

// Appends the numbers that a compiled graph may leave free: the argument of CompiledGraph::Match.
void AppendSizes(SegmentInput::Kind kind, const Tensor& tensor, Shape& sizes);

// Runs the shape rules with symbolic sizes, folds constants, rewrites and fuses ops, and applies
// the precision. The result serves the sizes of `inputs`, and all others that pass its guards.
absl::StatusOr<std::shared_ptr<const CompiledGraph>> Compile(const Model& model,
                                                             const Segment& segment,
                                                             std::span<const SegmentInput> inputs,
                                                             const CompileContext& context);

struct OutputTypes {
  std::vector<TensorType> types;  // With -1 for a size that depends on a free size of the inputs.
  // An op has held some size to the value that it has in this example. That may be the only value
  // that the model takes, but another might give other outputs.
  bool pinned;
};

// Runs only the shape rules of a segment. `free` has one flag for each number of AppendSizes. A
// size whose example is 0 or 1 is never free.
absl::StatusOr<OutputTypes> InferOutputTypes(const Model& model, const Segment& segment,
                                             std::span<const SegmentInput> inputs,
                                             const FreeSizes& free, const CompileContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_COMPILER_H_
