#include "server/scheduling/batch_rows.h"

#include <algorithm>

#include "core/base/status.h"

namespace opserve {
namespace {

int64_t TotalRows(std::span<const BatchableRequest* const> requests) {
  int64_t rows = 0;
  for (const BatchableRequest* const request : requests) rows += request->rows;
  return rows;
}

TensorType WithRows(TensorType type, int64_t rows) {
  type.shape[0] = rows;
  return type;
}

}  // namespace

bool HasFixedRows(const Model& model) {
  return std::ranges::any_of(model.required_inputs(), [&](ValueId id) {
    const Shape* const shape = model.RequiredShape(id);
    return shape != nullptr && shape->front() >= 0;
  });
}

std::optional<BatchableRequest> AsBatchable(const Model& model, const NamedTensors& feeds,
                                            const RunOptions& options) {
  // With any of these options, the result must not depend on other requests.
  if (options.reference || options.profile || options.deterministic || options.untuned) {
    return std::nullopt;
  }
  if (feeds.empty() || feeds[0].second.type().rank() == 0 || HasFixedRows(model))
    return std::nullopt;
  BatchableRequest request{absl::StrCat(Quote(options.device), Quote(options.backend),
                                        static_cast<int>(options.precision)),
                           feeds[0].second.type().shape[0], feeds};
  if (request.rows == 0) return std::nullopt;
  const Graph& graph = model.graph();
  for (auto& [name, tensor] : request.feeds) {
    if (name.empty() && model.required_inputs().size() == 1) {
      name = graph.values[model.required_inputs()[0]].name;
    }
  }
  std::ranges::sort(request.feeds, {}, &NamedTensors::value_type::first);
  for (const auto& [name, tensor] : request.feeds) {
    const ValueId id = model.FindSource(name);
    const TensorType& type = tensor.type();
    if (id == kNoValue || graph.values[id].constant || type.rank() == 0 ||
        type.shape[0] != request.rows) {
      return std::nullopt;
    }
    absl::StrAppend(&request.batch_key, " ", id, "=", ToString(WithRows(type, 1)));
  }
  return request;
}

absl::StatusOr<NamedTensors> StackRows(std::span<const BatchableRequest* const> requests,
                                       HostAllocator& allocator) {
  NamedTensors stacked = requests[0]->feeds;
  for (size_t i = 0; i < stacked.size(); ++i) {
    Tensor& tensor = stacked[i].second;
    const TensorType type = WithRows(tensor.type(), TotalRows(requests));
    ABSL_RETURN_IF_ERROR(Validate(type));
    ABSL_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(type, allocator, "a batch"));
    char* next = tensor.as<char>();
    for (const BatchableRequest* const request : requests) {
      next = std::ranges::copy(request->feeds[i].second.bytes(), next).out;
    }
  }
  return stacked;
}

absl::StatusOr<std::vector<NamedTensors>> SplitRows(
    const NamedTensors& outputs, std::span<const BatchableRequest* const> requests) {
  const int64_t rows = TotalRows(requests);
  std::vector<NamedTensors> parts(requests.size());
  for (const auto& [name, tensor] : outputs) {
    if (tensor.type().rank() == 0 || tensor.type().shape[0] != rows) {
      return FailedPrecondition("output ", Quote(name), " is ", ToString(tensor.type()), " when ",
                                rows, " rows are fed");
    }
    std::byte* next = tensor.data();
    for (size_t i = 0; i < requests.size(); ++i) {
      const TensorType type = WithRows(tensor.type(), requests[i]->rows);
      parts[i].emplace_back(name, Tensor(type, Buffer(tensor.buffer(), next)));
      next += type.bytes();
    }
  }
  return parts;
}

}  // namespace opserve
