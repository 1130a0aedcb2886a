#include "core/ops/channels_last.h"

#include <algorithm>
#include <utility>

#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

ValueId Transpose(OpContext& op, ValueId value, const std::array<int64_t, 4>& order) {
  return op.Emit("transpose2", {value}, {{"axis", Ints(order.begin(), order.end())}});
}

bool IsViewOfImage(const OpContext& op, ValueId value) {
  const TypedNode* producer = op.Producer(value);
  return producer != nullptr && producer->view && producer->view->input == Layout::kChannelsLast;
}

}  // namespace

AttrSpec ImageFormatAttr(std::string name) {
  return StringAttr(std::move(name), "The order of the image's dimensions.")
      .Default("NCHW")
      .OneOf({"NCHW", "NHWC", "AnyLayout"});
}

ShapeRule InEitherFormat(std::string slot, std::string format, ShapeRule rule) {
  return [slot = std::move(slot), format = std::move(format),
          rule = std::move(rule)](OpContext& op) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
    const bool channels_last = op.attrs().String(format) == "NHWC";
    op.attrs().Set(format, "NCHW");
    if (!channels_last) return rule(op);
    op.SetInput(slot, Transpose(op, op.Input(slot), kNhwcToNchw));
    ABSL_RETURN_IF_ERROR(op.status());
    ABSL_RETURN_IF_ERROR(rule(op));
    op.Replace(Transpose(op, op.TakeResult(), kNchwToNhwc));
    return absl::OkStatus();
  };
}

void FinishPointwise(OpContext& op, std::initializer_list<std::string_view> slots,
                     const Dims& shape, const Pointwise& step) {
  SymbolicType type{op.Type(*slots.begin()).dtype, shape};
  const bool follows_image = std::ranges::any_of(
      slots, [&](std::string_view slot) { return IsViewOfImage(op, op.Input(slot)); });
  if (!follows_image) {
    op.SetPointwise(std::move(type), step);
    return;
  }
  for (const std::string_view slot : slots) {
    op.SetInput(slot, Transpose(op, op.Input(slot), kNhwcToNchw));
  }
  op.SetPointwise({type.dtype, Permute(shape, kNhwcToNchw), Layout::kChannelsLast}, step);
  op.Replace(Transpose(op, op.TakeResult(), kNchwToNhwc));
}

}  // namespace opserve
