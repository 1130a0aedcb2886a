#include "server/api/kserve/outputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/runtime/execution.h"
#include "server/api/kserve/parameters.h"
#include "server/api/kserve/typed_contents.h"
#include "server/models/config/datatypes.h"

namespace opserve::kserve {
namespace {

// An element of a BYTES tensor is its length in four bytes, then its bytes.
void AppendElement(std::string_view element, std::string& raw) {
  const auto length = static_cast<uint32_t>(element.size());
  raw.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(element);
}

// Appends "SCORE:INDEX" or "SCORE:INDEX:LABEL" for the highest `count` of the `width` scores
// from `first` on.
void AppendClasses(const Tensor& scores, int64_t first, int64_t width, int64_t count,
                   const Strings& labels, std::string& raw) {
  const auto rank = [&](int64_t index) {
    const double score = scores.FloatAt(first + index);
    return std::pair(std::isnan(score) ? std::numeric_limits<double>::infinity() : -score, index);
  };
  std::vector<int64_t> best;  // A heap with the worst on top.
  for (int64_t index = 0; index < width; ++index) {
    best.push_back(index);
    std::ranges::push_heap(best, {}, rank);
    if (std::ssize(best) <= count) continue;
    std::ranges::pop_heap(best, {}, rank);
    best.pop_back();
  }
  std::ranges::sort_heap(best, {}, rank);
  for (const int64_t index : best) {
    std::string element =
        IsFloat(scores.type().dtype)
            ? absl::StrFormat("%f:%d", scores.FloatAt(first + index), index)
            : absl::StrCat(IntegerText(scores.type().dtype, scores.data(), first + index), ":",
                           index);
    if (index < std::ssize(labels) && !labels[index].empty()) {
      absl::StrAppend(&element, ":", labels[index]);
    }
    AppendElement(element, raw);
  }
}

}  // namespace

absl::StatusOr<WantedOutputs> WantedOutputs::Of(const inference::ModelInferRequest& request,
                                                const ModelConfig& config,
                                                const SharedMemory& memory) {
  WantedOutputs wanted;
  wanted.batched_ = config.settings.max_batch_size() > 0 || config.has_implied_rows;
  const auto binary = request.parameters().find("binary_data_output");
  wanted.typed_ = binary != request.parameters().end() && binary->second.has_bool_param() &&
                  !binary->second.bool_param();
  absl::flat_hash_set<const TensorSpec*> named;
  for (const auto& message : request.outputs()) {
    ABSL_ASSIGN_OR_RETURN(const TensorSpec* const spec, config.outputs.Find(message.name()));
    if (!named.insert(spec).second) {
      return InvalidArgument("output ", Quote(spec->name), " is asked for twice");
    }
    absl::StatusOr<Output> output = OutputOf(*spec, message, memory);
    if (!output.ok()) return WithContext(output.status(), "output " + Quote(spec->name));
    wanted.outputs_.push_back(*std::move(output));
  }
  if (named.empty()) {
    for (const TensorSpec& spec : config.outputs.all()) {
      if (!spec.implicit) wanted.outputs_.push_back({&spec});
    }
  }
  return wanted;
}

absl::StatusOr<WantedOutputs::Output> WantedOutputs::OutputOf(
    const TensorSpec& spec, const inference::ModelInferRequest::InferRequestedOutputTensor& message,
    const SharedMemory& memory) {
  Output output{&spec};
  ABSL_ASSIGN_OR_RETURN(output.slice, SliceOf(message.parameters(), memory));
  ABSL_ASSIGN_OR_RETURN(output.classes, CountOf(message.parameters(), "classification"));
  if (output.slice && output.classes > 0) {
    return InvalidArgument("a classification cannot go to shared memory");
  }
  return output;
}

Strings WantedOutputs::Names() const {
  Strings names;
  for (const Output& output : outputs_) names.push_back(output.spec->name);
  return names;
}

NamedTensors WantedOutputs::AtGraphPositions(const NamedTensors& fetched) const {
  NamedTensors computed;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const size_t position = outputs_[i].spec->position;
    computed.resize(std::max(computed.size(), position + 1));
    computed[position] = fetched[i];
  }
  return computed;
}

size_t WantedOutputs::CopiedBytes(const NamedTensors& computed) const {
  size_t bytes = 0;
  for (const Output& output : outputs_) {
    if (output.slice || output.classes > 0) continue;
    bytes += computed[output.spec->position].second.type().bytes();
  }
  return bytes;
}

absl::Status WantedOutputs::Encode(const NamedTensors& computed, size_t max_bytes,
                                   inference::ModelInferResponse& response) const {
  const bool typed = typed_ && CanBeTyped(computed);
  size_t bytes = 0;
  for (const Output& output : outputs_) {
    ABSL_ASSIGN_OR_RETURN(const Tensor tensor,
                          TensorForClient(*output.spec, computed[output.spec->position].second));
    inference::ModelInferResponse::InferOutputTensor& message = *response.add_outputs();
    message.set_name(output.spec->name);
    message.set_datatype(Datatype(tensor.type().dtype));
    message.mutable_shape()->Assign(tensor.type().shape.begin(), tensor.type().shape.end());
    if (typed) {
      WriteContents(tensor, *message.mutable_contents());
      bytes += message.contents().ByteSizeLong();
    } else {
      std::string& raw = *response.add_raw_output_contents();
      if (const absl::Status status = EncodeRaw(output, tensor, max_bytes, message, raw);
          !status.ok()) {
        return WithContext(status, "output " + Quote(output.spec->name));
      }
      bytes += raw.size();
    }
    ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes, max_bytes));
  }
  return absl::OkStatus();
}

// A response is typed or raw as a whole.
bool WantedOutputs::CanBeTyped(const NamedTensors& computed) const {
  return std::ranges::all_of(outputs_, [&](const Output& output) {
    return !output.slice && output.classes == 0 &&
           HasTypedForm(computed[output.spec->position].second.type().dtype);
  });
}

absl::Status WantedOutputs::EncodeRaw(const Output& output, const Tensor& tensor, size_t max_bytes,
                                      inference::ModelInferResponse::InferOutputTensor& message,
                                      std::string& raw) const {
  const TensorType& type = tensor.type();
  if (output.slice) {
    if (type.bytes() > output.slice->bytes) {
      return InvalidArgument(Datatype(type.dtype), ToString(type.shape), " takes ", type.bytes(),
                             " bytes, but shared_memory_byte_size is ", output.slice->bytes);
    }
    DescribeSlice(*output.slice, *message.mutable_parameters());
    return output.slice->region->Write(output.slice->offset, tensor.bytes());
  }
  if (output.classes == 0) {
    raw = tensor.bytes();
    return absl::OkStatus();
  }
  constexpr size_t kLeastBytesPerClass = 16;
  const bool has_rows = batched_ && type.rank() > 0;
  const int64_t rows = has_rows ? type.shape[0] : 1;
  const int64_t width = has_rows ? ProductAfter(type.shape, 0) : type.elements();
  const auto count = static_cast<int64_t>(std::min<uint64_t>(output.classes, width));
  ABSL_RETURN_IF_ERROR(CheckOutputSize(rows * count * kLeastBytesPerClass, max_bytes));
  for (int64_t row = 0; count > 0 && row < rows; ++row) {
    AppendClasses(tensor, row * width, width, count, output.spec->labels, raw);
    ABSL_RETURN_IF_ERROR(CheckOutputSize(raw.size(), max_bytes));
  }
  message.set_datatype("BYTES");
  message.clear_shape();
  if (has_rows) message.add_shape(rows);
  message.add_shape(count);
  return absl::OkStatus();
}

}  // namespace opserve::kserve
