#include "server/models/config/tensor_spec.h"

#include <algorithm>
#include <utility>

#include "core/base/suggest.h"
#include "server/models/config/datatypes.h"

namespace opserve {
namespace {

// Copies the sizes that `shape` has at the free axes of `from` to the free axes of `to`, in order.
Shape Reshape(const Shape& shape, const Shape& from, Shape to) {
  auto free = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] >= 0) continue;
    free = std::find(free, to.end(), -1);
    *free = shape[axis];
  }
  return to;
}

}  // namespace

void TensorSpecs::Add(TensorSpec spec) {
  if (positions_.emplace(spec.name, specs_.size()).second) specs_.push_back(std::move(spec));
}

absl::StatusOr<const TensorSpec*> TensorSpecs::Find(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) {
    return &specs_[found->second];
  }
  std::vector<std::string> known;
  for (const TensorSpec& spec : specs_) known.push_back(spec.name);
  return InvalidArgument(Quote(name), " is not an ", role_, " of the model", Suggest(name, known));
}

bool MatchesShape(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(
      shape, pattern, [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

absl::Status BatchSizeCheck::Check(const Shape& shape) {
  if (most_ == 0) return absl::OkStatus();
  if (shape.empty() || shape[0] < 1 || shape[0] > most_) {
    return InvalidArgument("shape ", ToString(shape), " must start with a batch size from 1 to ",
                           most_, " (max_batch_size)");
  }
  if (rows_ != 0 && shape[0] != rows_) {
    return InvalidArgument("its batch size is ", shape[0], ", but that of the first is ", rows_);
  }
  rows_ = shape[0];
  return absl::OkStatus();
}

absl::StatusOr<TensorType> TypeForModel(const TensorSpec& input, TensorType given) {
  ABSL_RETURN_IF_ERROR(Validate(given));
  if (input.dtype && *input.dtype != given.dtype) {
    return InvalidArgument("its datatype is ", Datatype(given.dtype), ", but the model takes ",
                           Datatype(*input.dtype));
  }
  if (!input.configured || !input.shape) return given;
  if (!MatchesShape(given.shape, *input.shape)) {
    return InvalidArgument("its shape is ", ToString(given.shape),
                           ", but the model's configuration says ", ToString(*input.shape));
  }
  if (input.model_shape) given.shape = Reshape(given.shape, *input.shape, *input.model_shape);
  return given;
}

absl::StatusOr<Tensor> TensorForClient(const TensorSpec& output, const Tensor& computed) {
  const TensorType& type = computed.type();
  if (output.dtype && *output.dtype != type.dtype) {
    return FailedPrecondition("output ", Quote(output.name), " is ", Datatype(type.dtype),
                              ", but the model's configuration says ", Datatype(*output.dtype));
  }
  if (!output.shape) return computed;
  if (!output.model_shape) {
    // A configuration has no way to write a scalar's shape, and says [1].
    const bool scalar = type.shape.empty() && *output.shape == Shape{1};
    return scalar ? Tensor(type.WithShape({1}), computed.buffer()) : computed;
  }
  if (!MatchesShape(type.shape, *output.model_shape)) {
    return FailedPrecondition("output ", Quote(output.name), " has shape ", ToString(type.shape),
                              ", but its reshape in the model's configuration says ",
                              ToString(*output.model_shape));
  }
  return Tensor(type.WithShape(Reshape(type.shape, *output.model_shape, *output.shape)),
                computed.buffer());
}

}  // namespace opserve
