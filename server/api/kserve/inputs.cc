#include "server/api/kserve/inputs.h"

#include <algorithm>
#include <utility>

#include "core/base/limits.h"
#include "server/api/kserve/parameters.h"
#include "server/api/kserve/typed_contents.h"
#include "server/models/config/datatypes.h"

namespace opserve::kserve {
namespace {

using Request = inference::ModelInferRequest;

// A checked input. Its elements are in the slice, or raw, or else in the message's contents.
struct Input {
  const Request::InferInputTensor* message = nullptr;
  TensorType type;
  std::optional<SharedSlice> slice;
  const std::string* raw = nullptr;
};

class InputChecker {
 public:
  InputChecker(const Request& request, const ModelConfig& config, const SharedMemory& memory)
      : request_(request),
        config_(config),
        memory_(memory),
        batch_size_(config.settings.max_batch_size()) {}

  absl::StatusOr<std::vector<Input>> CheckAll() {
    std::vector<Input> inputs;
    absl::flat_hash_set<const TensorSpec*> given;
    uint64_t bytes = 0;
    for (const Request::InferInputTensor& message : request_.inputs()) {
      ABSL_ASSIGN_OR_RETURN(const TensorSpec* const spec, config_.inputs.Find(message.name()));
      if (spec->implicit) {
        return InvalidArgument("input ", Quote(spec->name), " is supplied by sequence_batching");
      }
      if (!given.insert(spec).second) {
        return InvalidArgument("input ", Quote(spec->name), " is given twice");
      }
      absl::StatusOr<Input> input = Check(message, *spec);
      if (!input.ok()) return WithContext(input.status(), "input " + Quote(spec->name));
      bytes += input->type.bytes();
      ABSL_RETURN_IF_ERROR(CheckRequestMemory(bytes));
      inputs.push_back(*std::move(input));
    }
    if (raws_taken_ != request_.raw_input_contents_size()) return RawCountError();
    for (const TensorSpec& spec : config_.inputs.all()) {
      if (!spec.optional && !spec.implicit && !given.contains(&spec)) {
        return InvalidArgument("input ", Quote(spec.name), " is missing");
      }
    }
    return inputs;
  }

 private:
  absl::StatusOr<Input> Check(const Request::InferInputTensor& message, const TensorSpec& spec) {
    Input input{&message};
    ABSL_ASSIGN_OR_RETURN(const DType dtype, ParseDatatype(message.datatype()));
    ABSL_RETURN_IF_ERROR(CheckRank(message.shape_size()));
    const TensorType given{dtype, Shape(message.shape().begin(), message.shape().end())};
    ABSL_ASSIGN_OR_RETURN(input.type, TypeForModel(spec, given));
    ABSL_RETURN_IF_ERROR(batch_size_.Check(given.shape));
    ABSL_ASSIGN_OR_RETURN(input.slice, SliceOf(message.parameters(), memory_));
    if (!input.slice && request_.raw_input_contents().empty()) {
      ABSL_RETURN_IF_ERROR(CheckContents(message.contents(), given));
      return input;
    }
    if (CountElements(message.contents()) > 0) {
      return InvalidArgument("it has contents, but the request also uses ",
                             input.slice ? "shared memory for it" : "raw_input_contents");
    }
    if (!input.slice) {
      if (raws_taken_ == request_.raw_input_contents_size()) return RawCountError();
      input.raw = &request_.raw_input_contents(raws_taken_++);
    }
    const uint64_t bytes = input.slice ? input.slice->bytes : input.raw->size();
    if (bytes != given.bytes()) {
      return InvalidArgument(Datatype(dtype), ToString(given.shape), " takes ", given.bytes(),
                             " bytes, but its data has ", bytes);
    }
    return input;
  }

  absl::Status RawCountError() const {
    return InvalidArgument("raw_input_contents has ", request_.raw_input_contents_size(),
                           " entries, but needs one for each input that is not in shared memory");
  }

  const Request& request_;
  const ModelConfig& config_;
  const SharedMemory& memory_;
  int raws_taken_ = 0;
  BatchSizeCheck batch_size_;
};

absl::Status Fill(const Input& input, const Tensor& tensor) {
  if (input.slice) {
    return input.slice->region->Read(input.slice->offset, {tensor.as<char>(), input.slice->bytes});
  }
  if (input.raw != nullptr) {
    std::ranges::copy(*input.raw, tensor.as<char>());
  } else {
    ReadContents(input.message->contents(), tensor);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NamedTensors> DecodeInputs(const Request& request, const ModelConfig& config,
                                          const SharedMemory& memory, HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Input> inputs,
                        InputChecker(request, config, memory).CheckAll());
  NamedTensors feeds;
  for (const Input& input : inputs) {
    const std::string label = "input " + Quote(input.message->name());
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor, Tensor::Allocate(input.type, allocator, label));
    ABSL_RETURN_IF_ERROR(WithContext(Fill(input, tensor), label));
    feeds.emplace_back(input.message->name(), tensor);
  }
  return feeds;
}

}  // namespace opserve::kserve
