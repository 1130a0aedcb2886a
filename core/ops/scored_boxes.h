#ifndef OPSERVE_CORE_OPS_SCORED_BOXES_H_
#define OPSERVE_CORE_OPS_SCORED_BOXES_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/graph/eager_context.h"

// Helpers for the eager ops that choose among boxes: non-maximum suppression and proposals.

namespace opserve {

// Left, top, right, bottom.
using Box = std::array<double, 4>;

struct ScoredBox {
  Box box{};
  double score = 0;
  int64_t index = 0;  // Of the box, in whatever way the op reports it.
  int64_t label = 0;
};

using ScoredBoxes = std::vector<ScoredBox>;

Box BoxAt(const Tensor& boxes, int64_t index);

// `pixel` is 1 where a box includes its last row and column, and else 0.
double Area(const Box& box, double pixel);

// Intersection over union, which is NaN for boxes without area that touch.
float Overlap(const Box& a, const Box& b, double pixel);

// Sorts stably by falling score, and keeps the first `limit` boxes unless that is negative.
void KeepBest(ScoredBoxes& boxes, int64_t limit);

struct Suppression {
  float threshold;
  double pixel = 0;
  float decay = 1;     // Multiplies a threshold above 0.5 whenever a box is kept.
  int64_t limit = -1;  // The most boxes to keep, unless negative.
  bool nan_suppresses = false;
};

// Keeps each box in turn, unless it overlaps a kept one by more than the threshold.
absl::Status Suppress(ScoredBoxes& boxes, Suppression rule, const Cancellation& cancellation);

// Checks for a floating-point input of `shape`, in which -1 stands for any size.
absl::Status ExpectFloats(const EagerContext& op, std::string_view slot, const Shape& shape);

// Refuses work on more boxes than the memory limit would hold.
absl::Status CheckRoomFor(const EagerContext& op, int64_t count);

// Returns the first row of each image, and then the total, from the input RoisNum. Without that
// input all `rows` belong to one image.
absl::StatusOr<Ints> ImageStarts(const EagerContext& op, int64_t rows);

// Adds an output of `columns` values per box.
absl::Status AddRows(EagerContext& op, const ScoredBoxes& boxes, DType dtype, int64_t columns,
                     absl::FunctionRef<double(const ScoredBox&, int64_t column)> value);

absl::Status AddIntegers(EagerContext& op, const TensorType& type, const Ints& values);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_SCORED_BOXES_H_
