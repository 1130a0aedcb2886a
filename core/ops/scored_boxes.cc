#include "core/ops/scored_boxes.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"

namespace opserve {

Box BoxAt(const Tensor& boxes, int64_t index) {
  Box box;
  for (int i = 0; i < 4; ++i) box[i] = boxes.FloatAt(index * 4 + i);
  return box;
}

double Area(const Box& box, double pixel) {
  if (box[2] < box[0] || box[3] < box[1]) return 0;
  return (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel);
}

float Overlap(const Box& a, const Box& b, double pixel) {
  if (a[2] < b[0] || b[2] < a[0] || a[3] < b[1] || b[3] < a[1]) return 0;
  const double shared = (std::min(a[2], b[2]) - std::max(a[0], b[0]) + pixel) *
                        (std::min(a[3], b[3]) - std::max(a[1], b[1]) + pixel);
  return static_cast<float>(shared / (Area(a, pixel) + Area(b, pixel) - shared));
}

void KeepBest(ScoredBoxes& boxes, int64_t limit) {
  std::ranges::stable_sort(boxes, std::greater(), [](const ScoredBox& scored) {
    return std::isnan(scored.score) ? -HUGE_VAL : scored.score;
  });
  if (limit >= 0 && limit < std::ssize(boxes)) boxes.resize(limit);
}

absl::Status Suppress(ScoredBoxes& boxes, Suppression rule, const Cancellation& cancellation) {
  int64_t kept = 0;
  for (size_t i = 0; i < boxes.size() && kept != rule.limit; ++i) {
    if (i % 64 == 0) {
      ABSL_RETURN_IF_ERROR(cancellation.Check());
    }
    const auto hides = [&](const ScoredBox& other) {
      const float overlap = Overlap(boxes[i].box, other.box, rule.pixel);
      return std::isnan(overlap) ? rule.nan_suppresses : overlap > rule.threshold;
    };
    if (std::any_of(boxes.begin(), boxes.begin() + kept, hides)) continue;
    boxes[kept++] = boxes[i];
    if (rule.decay < 1 && rule.threshold > 0.5) rule.threshold *= rule.decay;
  }
  boxes.resize(kept);
  return absl::OkStatus();
}

absl::Status ExpectFloats(const EagerContext& op, std::string_view slot, const Shape& shape) {
  const TensorType& type = op.Input(slot).type();
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == -1 || size == wanted; };
  if (IsFloat(type.dtype) && std::ranges::equal(type.shape, shape, fits)) return absl::OkStatus();
  return InvalidArgument("input ", slot, " must hold floats in shape ",
                         absl::StrReplaceAll(ToString(shape), {{"-1", "?"}}), ", not ",
                         ToString(type));
}

absl::Status CheckRoomFor(const EagerContext& op, int64_t count) {
  return op.services().allocator.CheckFits(count * sizeof(ScoredBox), "the candidate boxes");
}

absl::StatusOr<Ints> ImageStarts(const EagerContext& op, int64_t rows) {
  if (!op.Has("RoisNum")) return Ints{0, rows};
  const Tensor& counts = op.Input("RoisNum");
  if (IsFloat(counts.type().dtype) || counts.type().rank() > 1) {
    return InvalidArgument("input RoisNum must be a list of integers, not ",
                           ToString(counts.type()));
  }
  ABSL_RETURN_IF_ERROR(CheckRoomFor(op, counts.type().elements()));
  Ints starts = {0};
  for (int64_t i = 0; i < counts.type().elements(); ++i) {
    const int64_t count = counts.IntAt(i);
    if (count < 0 || count > rows - starts.back()) {
      return InvalidArgument("input RoisNum holds ", count, " where ", rows - starts.back(),
                             " boxes are left");
    }
    starts.push_back(starts.back() + count);
  }
  if (starts.back() == rows) return starts;
  return InvalidArgument("input RoisNum adds up to ", starts.back(), ", not to ", rows);
}

absl::Status AddRows(EagerContext& op, const ScoredBoxes& boxes, DType dtype, int64_t columns,
                     absl::FunctionRef<double(const ScoredBox&, int64_t column)> value) {
  ABSL_ASSIGN_OR_RETURN(const Tensor out, op.NewOutput({dtype, {std::ssize(boxes), columns}}));
  for (int64_t i = 0; i < std::ssize(boxes) * columns; ++i) {
    StoreFloat(dtype, out.data(), i, value(boxes[i / columns], i % columns));
  }
  return absl::OkStatus();
}

absl::Status AddIntegers(EagerContext& op, const TensorType& type, const Ints& values) {
  ABSL_ASSIGN_OR_RETURN(const Tensor out, op.NewOutput(type));
  for (int64_t i = 0; i < std::ssize(values); ++i) StoreInt(type.dtype, out.data(), i, values[i]);
  return absl::OkStatus();
}

}  // namespace opserve
