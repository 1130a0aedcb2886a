#ifndef OPSERVE_CORE_OPS_CANDIDATES_H_
#define OPSERVE_CORE_OPS_CANDIDATES_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/graph/eager_context.h"

// What the eager ops that choose among boxes share.

namespace opserve {

// Left, top, right, bottom.
using Box = std::array<double, 4>;

struct ScoredBox {
  Box box{};
  double score = 0;
  int64_t index = 0;  // Of the box, in whatever way the op reports it.
  int64_t label = 0;
};

using Candidates = std::vector<ScoredBox>;

Box BoxAt(const Tensor& boxes, int64_t index);

// `pixel` is 1 where a box includes its last row and column, and else 0.
double Area(const Box& box, double pixel);

// Intersection over union, which is NaN for boxes without area that touch.
float Overlap(const Box& a, const Box& b, double pixel);

// Orders by falling score, ties as they were, and keeps `limit` unless it is negative.
void KeepBest(Candidates& candidates, int64_t limit);

struct Suppression {
  float threshold;
  double pixel = 0;
  float decay = 1;     // Multiplies a threshold above 0.5 whenever a box is kept.
  int64_t limit = -1;  // On the boxes kept, unless negative.
  bool nan_suppresses = false;
};

// Keeps each candidate in turn, unless it overlaps a kept one by more than the threshold.
absl::Status Suppress(Candidates& candidates, Suppression rule, const Cancellation& cancellation);

// Checks for a floating-point input of `shape`, in which -1 stands for any size.
absl::Status ExpectFloats(const EagerContext& op, std::string_view slot, const Shape& shape);

// Refuses work on more candidates than the memory limit would hold.
absl::Status CheckRoomFor(const EagerContext& op, int64_t candidates);

// Where each image's rows begin, then their total, from the input RoisNum. Without it all `rows`
// are one image's.
absl::StatusOr<Ints> ImageStarts(const EagerContext& op, int64_t rows);

// Adds an output of `columns` values per candidate.
absl::Status AddRows(EagerContext& op, const Candidates& candidates, DType dtype, int64_t columns,
                     absl::FunctionRef<double(const ScoredBox&, int64_t column)> value);

absl::Status AddIntegers(EagerContext& op, const TensorType& type, const Ints& values);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_CANDIDATES_H_
