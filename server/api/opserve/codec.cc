#include "server/api/opserve/codec.h"

#include <algorithm>

#include "core/base/suggest.h"
#include "core/runtime/precision_names.h"

namespace opserve {

absl::StatusOr<RunOptions> Overlay(RunOptions defaults, const v1::RunOptions& given) {
  RunOptions options = std::move(defaults);
  if (!given.device().empty()) options.device = given.device();
  if (!given.backend().empty()) options.backend = given.backend();
  if (!given.precision().empty()) {
    ABSL_ASSIGN_OR_RETURN(options.precision, ParsePrecision(given.precision()));
  }
  options.reference |= given.reference();
  options.profile |= given.profile();
  options.deterministic |= given.deterministic();
  return options;
}

absl::StatusOr<TensorType> DecodeType(const v1::Tensor& proto, std::string_view role) {
  const std::optional<DType> dtype = DTypeFromName(proto.dtype());
  if (!dtype) {
    std::vector<std::string> known;
    for (const DType other : kAllDTypes) known.emplace_back(Name(other));
    return InvalidArgument(role, " ", Quote(proto.name()), ": dtype ", Quote(proto.dtype()),
                           " is not one of ", QuoteAll(known));
  }
  TensorType type{*dtype, Shape(proto.shape().begin(), proto.shape().end())};
  if (const absl::Status status = Validate(type); !status.ok()) {
    return WithContext(status, absl::StrCat(role, " ", Quote(proto.name())));
  }
  return type;
}

absl::StatusOr<NamedTensors> DecodeTensors(const TensorProtos& protos, std::string_view role,
                                           HostAllocator& allocator) {
  std::vector<TensorType> types;
  for (const v1::Tensor& proto : protos) {
    ABSL_ASSIGN_OR_RETURN(types.emplace_back(), DecodeType(proto, role));
    if (proto.data().size() != types.back().bytes()) {
      return InvalidArgument(role, " ", Quote(proto.name()), ": ", ToString(types.back()),
                             " takes ", types.back().bytes(), " bytes, but data has ",
                             proto.data().size());
    }
  }
  NamedTensors tensors;
  for (const v1::Tensor& proto : protos) {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor,
                          Tensor::Allocate(std::move(types[tensors.size()]), allocator,
                                           absl::StrCat(role, " ", Quote(proto.name()))));
    char* target = tensor.as<char>();
    for (const std::string_view piece : proto.data().Chunks()) {
      target = std::ranges::copy(piece, target).out;
    }
    tensors.emplace_back(proto.name(), tensor);
  }
  return tensors;
}

void EncodeTensor(const std::string& name, const Tensor& tensor, v1::Tensor& proto) {
  proto.set_name(name);
  proto.set_dtype(Name(tensor.type().dtype));
  proto.mutable_shape()->Assign(tensor.type().shape.begin(), tensor.type().shape.end());
  proto.set_data(absl::MakeCordFromExternal(tensor.bytes(), [kept = tensor.buffer()] {}));
}

}  // namespace opserve
