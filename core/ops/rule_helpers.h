#ifndef OPSERVE_CORE_OPS_RULE_HELPERS_H_
#define OPSERVE_CORE_OPS_RULE_HELPERS_H_

#include <initializer_list>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/op_context.h"

namespace opserve {

absl::Status ExpectRank(const OpContext& op, std::string_view slot, int64_t rank);
absl::Status ExpectShape(const OpContext& op, std::string_view slot, const Dims& shape);
absl::Status ExpectFloat(const OpContext& op, std::string_view slot);
absl::Status ExpectNumber(const OpContext& op, std::string_view slot);

// Checks only the slots that are present.
absl::Status ExpectSameDType(const OpContext& op, std::initializer_list<std::string_view> slots);

// Maps an axis in [-rank, rank) to [0, rank). `name` is the attribute that holds it.
absl::StatusOr<int64_t> ResolveAxis(std::string_view name, int64_t axis, int64_t rank);

// Resolves the attribute "axis" in place and returns it.
absl::StatusOr<int64_t> ResolveAxisAttr(OpContext& op, int64_t rank);

// Paddle lets tensors stand in for an attribute. If one of `slots` is present, the values of the
// first replace attribute `name`, an int or a list of ints.
absl::Status OverrideAttr(OpContext& op, std::string_view name,
                          std::initializer_list<std::string_view> slots);

// Puts dimensions of size 1 in front.
template <typename List>
List PadToRank(List shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// Broadcasts two shapes of the same rank by NumPy's rule.
absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b);

ValueId Cast(OpContext& op, ValueId value, DType dtype);

// Test data for a long product: factors so near 1 that it neither overflows nor underflows.
inline constexpr ValueRange kNearOne = {960, 1088, 1.0 / 1024};

// The rule for test data that is the same for every problem.
RangeRule Always(ValueRange range);

// The rule for a layer's test data, scaled so that sums along each input's last axis stay near 1.
ValueRange ScaledByLastAxis(const Problem& problem, const Shape& input);

// An attribute that holds one of Paddle's dtype numbers.
AttrSpec DTypeAttr(std::string name, std::string doc);
DType DTypeOfAttr(OpContext& op, std::string_view name);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_RULE_HELPERS_H_
