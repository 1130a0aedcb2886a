#include "server/api/opserve/codec.h"

#include <algorithm>

#include "core/base/suggest.h"
#include "core/kernel/thread_pool.h"
#include "core/runtime/precision_names.h"

namespace opserve {
namespace {

// One core needs longer to copy a batch of images than a GPU needs to compute it.
void CopyCord(const absl::Cord& cord, char* target) {
  constexpr size_t kBytesPerThread = size_t{2} << 20;
  const size_t parts = std::clamp<size_t>(cord.size() / kBytesPerThread, 1, 8);
  auto copy_part = [&](int part) {
    const size_t start = cord.size() * part / parts;
    const absl::Cord piece = cord.Subcord(start, cord.size() * (part + 1) / parts - start);
    char* next = target + start;
    for (const std::string_view chunk : piece.Chunks()) next = std::ranges::copy(chunk, next).out;
  };
  if (parts == 1) return copy_part(0);
  RunOnThreads(static_cast<int>(parts), copy_part);
}

}  // namespace

absl::StatusOr<RunOptions> Overlay(RunOptions defaults, const v1::RunOptions& given) {
  RunOptions options = std::move(defaults);
  if (!given.device().empty()) options.device = given.device();
  if (!given.backend().empty()) options.backend = given.backend();
  if (!given.precision().empty()) {
    ABSL_ASSIGN_OR_RETURN(options.precision, ParsePrecision(given.precision()));
  }
  if (given.has_max_error()) {
    ABSL_RETURN_IF_ERROR(CheckMaxError(given.max_error()));
    options.max_error = given.max_error();
  }
  if (options.max_error > 0 && options.precision != Precision::kFloat32) {
    return InvalidArgument(
        "max_error chooses the precision itself, so it cannot go with precision ",
        Quote(Name(options.precision)));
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
    CopyCord(proto.data(), tensor.as<char>());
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
