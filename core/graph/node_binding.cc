#include "core/graph/node_binding.h"

#include <algorithm>
#include <utility>

#include "core/base/limits.h"

namespace opserve {

absl::Status SetFromTensors(const AttrSpec& spec, std::span<const Tensor> tensors,
                            Attributes& attrs) {
  constexpr int64_t kMaxElements = 1 << 16;
  const AttrType type = spec.type();
  const bool takes_floats = type == AttrType::kFloat || type == AttrType::kFloats;
  Ints ints;
  Floats floats;
  for (const Tensor& tensor : tensors) {
    if (std::ssize(ints) + tensor.type().elements() > kMaxElements) {
      return InvalidArgument("attribute ", Quote(spec.name()),
                             " must be a short list, but its tensors hold more than ", kMaxElements,
                             " values");
    }
    if (IsFloat(tensor.type().dtype) && !takes_floats) {
      return InvalidArgument("attribute ", Quote(spec.name()), " is of type ", Name(type),
                             ", which a tensor of ", ToString(tensor.type()), " cannot give");
    }
    for (int64_t i = 0; i < tensor.type().elements(); ++i) {
      ints.push_back(tensor.IntAt(i));
      floats.push_back(tensor.FloatAt(i));
    }
  }
  Attribute value = takes_floats ? Attribute(floats) : Attribute(ints);
  if (ints.size() == 1 && type == AttrType::kBool) value = ints[0] != 0;
  if (ints.size() == 1 && type == AttrType::kInt) value = ints[0];
  if (ints.size() == 1 && type == AttrType::kFloat) value = floats[0];
  ABSL_ASSIGN_OR_RETURN(value, spec.Accept(value));
  attrs.Set(spec.name(), std::move(value));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<size_t>> ResultPositions(const Node& node, size_t count) {
  std::vector<size_t> positions;
  size_t next = 0;
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    const SlotSpec& spec = node.schema->outputs()[slot];
    const size_t named = node.outputs[slot].size();
    for (size_t i = 0; i < named; ++i) positions.push_back(next + i);
    next += spec.is(kDuplicable) || spec.is(kIntermediate) ? named : 1;
  }
  if (!positions.empty() && positions.back() >= count)
    return Internal("the op gave too few outputs");
  return positions;
}

absl::Status CheckResultType(const SymbolicType& type, const HostAllocator& allocator) {
  if (!WithinElementLimit(type.shape)) {
    return ResourceExhausted("a result of shape ", ToString(type.shape),
                             " would pass any memory limit (--max-memory)");
  }
  ABSL_RETURN_IF_ERROR(Validate(type));
  const uint64_t per_request = GetLimits().request_bytes;
  const uint64_t limit = std::min(
      {per_request == 0 ? UINT64_MAX : per_request, allocator.limit_bytes(), uint64_t{INT64_MAX}});
  const Dim bytes = type.elements() * SizeOf(type.dtype);
  if (bytes <= limit) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckRequestMemory(bytes.example()));
  return allocator.CheckFits(bytes.example(), "a result of type " + ToString(type));
}

}  // namespace opserve
