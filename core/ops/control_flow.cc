// The importers bring every format's branches and loops into these two ops.

#include <algorithm>
#include <limits>
#include <utility>

#include "core/graph/eager_context.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

using Tensors = std::vector<Tensor>;

// What a tensor takes beyond the bytes that the allocator counts.
constexpr size_t kBytesPerTensor = 256;

absl::Status ExpectBodies(const EagerContext& op, size_t count) {
  if (op.body_count() == count) return absl::OkStatus();
  return InvalidArgument("it has no body, which only a model's file can give it");
}

absl::StatusOr<int64_t> ScalarOf(const Tensor& tensor, std::string_view what) {
  if (tensor.type().elements() == 1 && !IsFloat(tensor.type().dtype)) return tensor.IntAt(0);
  return InvalidArgument(what, " must be one integer or bool, not ", ToString(tensor.type()));
}

absl::StatusOr<Tensor> MakeScalar(DType dtype, int64_t value, HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({dtype}, allocator, "a loop's counter"));
  StoreInt(dtype, tensor.data(), 0, value);
  return tensor;
}

absl::StatusOr<Tensors> RunBody(const EagerContext& op, size_t body, const Tensors& inputs,
                                size_t expected) {
  ABSL_ASSIGN_OR_RETURN(Tensors results, op.services().run_body(body, inputs));
  if (results.size() == expected) return results;
  return InvalidArgument("its body gives ", results.size(), " results instead of ", expected);
}

absl::Status RunIf(EagerContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBodies(op, 2));
  ABSL_ASSIGN_OR_RETURN(const int64_t condition, ScalarOf(op.Input("Cond"), "input Cond"));
  ABSL_ASSIGN_OR_RETURN(
      Tensors results,
      RunBody(op, condition != 0 ? 0 : 1, op.Inputs(condition != 0 ? "ThenInputs" : "ElseInputs"),
              op.OutputCount("Out")));
  for (Tensor& result : results) op.AddOutput(std::move(result));
  return absl::OkStatus();
}

absl::Status AddStacked(EagerContext& op, const Tensors& items) {
  TensorType type = items.empty() ? TensorType() : items[0].type();
  type.shape.insert(type.shape.begin(), std::ssize(items));
  ABSL_ASSIGN_OR_RETURN(const Tensor stacked, op.NewOutput(type));
  char* out = stacked.as<char>();
  for (const Tensor& item : items) {
    if (item.type() != items[0].type()) {
      return InvalidArgument("a result for slot Stacked changes from ", ToString(items[0].type()),
                             " to ", ToString(item.type()));
    }
    out = std::ranges::copy(item.bytes(), out).out;
  }
  return absl::OkStatus();
}

absl::Status RunLoop(EagerContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBodies(op, 1));
  const EagerServices& services = op.services();
  const size_t states = op.Inputs("State").size();
  if (op.OutputCount("Final") != states) {
    return InvalidArgument("slot Final must have as many variables as slot State, ", states);
  }
  int64_t count = std::numeric_limits<int64_t>::max();
  if (op.Has("Count")) {
    ABSL_ASSIGN_OR_RETURN(count, ScalarOf(op.Input("Count"), "input Count"));
  }
  Tensors arguments(2);
  ABSL_ASSIGN_OR_RETURN(arguments[1], op.Has("Cond")
                                          ? absl::StatusOr<Tensor>(op.Input("Cond"))
                                          : MakeScalar(DType::kBool, 1, services.allocator));
  for (const char* slot : {"State", "Captured"}) {
    arguments.insert(arguments.end(), op.Inputs(slot).begin(), op.Inputs(slot).end());
  }
  std::vector<Tensors> stacks(op.OutputCount("Stacked"));
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    ABSL_RETURN_IF_ERROR(services.cancellation.Check());
    ABSL_ASSIGN_OR_RETURN(const int64_t go_on, ScalarOf(arguments[1], "the condition"));
    if (go_on == 0 && op.Has("Cond")) break;
    if (iteration == services.max_loop_iterations) {
      return ResourceExhausted("it has not ended after ", iteration,
                               " iterations (--max-loop-iterations)");
    }
    ABSL_ASSIGN_OR_RETURN(arguments[0], MakeScalar(DType::kInt64, iteration, services.allocator));
    ABSL_ASSIGN_OR_RETURN(const Tensors results,
                          RunBody(op, 0, arguments, 1 + states + stacks.size()));
    std::copy_n(results.begin(), 1 + states, arguments.begin() + 1);
    ABSL_RETURN_IF_ERROR(services.allocator.CheckFits(
        (iteration + 1) * stacks.size() * kBytesPerTensor, "the results for slot Stacked"));
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[1 + states + i]);
  }
  for (size_t i = 0; i < states; ++i) op.AddOutput(arguments[2 + i]);
  for (const Tensors& stack : stacks) ABSL_RETURN_IF_ERROR(AddStacked(op, stack));
  return absl::OkStatus();
}

absl::Status InferSelectInput(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Dims listed, op.IntValues("Mask"));
  const Ints mask = listed.Pin();
  const std::vector<ValueId>& choices = op.Inputs("X");
  if (mask.size() != 1) return InvalidArgument("input Mask must hold one value, not ", mask.size());
  if (mask[0] < 0 || mask[0] >= std::ssize(choices)) {
    return OutOfRange("input Mask is ", mask[0], ", but slot X has ", choices.size(), " variables");
  }
  op.Replace(choices[mask[0]]);
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterControlFlowOps(OpRegistry& registry) {
  constexpr int kList = kOptional | kDuplicable;
  return registry.AddAll({
      OpSchema("if")
          .Doc("Runs one of two bodies. Only a model's file can give the bodies.")
          .Input("Cond", "One bool.")
          .Input("ThenInputs", "The inputs of the first body, which runs if Cond is true.", kList)
          .Input("ElseInputs", "The inputs of the second body.", kList)
          .Output("Out", "The outputs of the body that ran.", kList)
          .Eager(RunIf),
      OpSchema("loop")
          .Doc("Repeats a body from (iteration, condition, State..., Captured...) to (condition, "
               "State..., Stacked...). Only a model's file can give the body.")
          .Input("Count", "The most iterations.", kOptional)
          .Input("Cond", "Whether to start. Without it, the body's condition is ignored.",
                 kOptional)
          .Input("State", "What each iteration hands to the next.", kList)
          .Input("Captured", "What the body reads from outside.", kList)
          .Output("Final", "The state after the last iteration.", kList)
          .Output("Stacked", "Each iteration's further results, along a new first axis.", kList)
          .Eager(RunLoop),
      OpSchema("select_input")
          .Doc("Passes one of its inputs on.")
          .Input("X", "The choices.", kDuplicable)
          .Input("Mask", "The index of the chosen one.", kPlanTime)
          .Output("Out", "That input.")
          .Infer(InferSelectInput),
  });
}

}  // namespace opserve
