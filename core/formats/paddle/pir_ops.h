#ifndef OPSERVE_CORE_FORMATS_PADDLE_PIR_OPS_H_
#define OPSERVE_CORE_FORMATS_PADDLE_PIR_OPS_H_

#include <string_view>

namespace opserve::paddle {

// How one of Paddle 3's ops maps to one of ours. The lists are separated by spaces.
struct PirOp {
  std::string_view name;
  std::string_view op;
  // For each operand: a slot; "@attribute"; "@attribute|Slot", which is the slot unless the operand
  // is a literal; or "-" if it is unused.
  std::string_view operands;
  // "old=new" renames an attribute, "old=" drops it, and "name:value" sets one.
  std::string_view attributes = "";
  // The slot of each result. Any further results are used only in training, and are dropped.
  std::string_view results = "Out";
};

// `name` is without dialect, and without the "_" that marks an op as in-place. Null if unknown.
const PirOp* FindPirOp(std::string_view name);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_PIR_OPS_H_
