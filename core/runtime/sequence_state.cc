#include "core/runtime/sequence_state.h"

#include <algorithm>

#include "core/runtime/scope.h"
#include "core/runtime/state_memory.h"

namespace opserve {
namespace {

absl::StatusOr<Tensor> WithAxisFirst(const Tensor& tensor, int64_t axis, HostAllocator& allocator) {
  const TensorType& type = tensor.type();
  ABSL_ASSIGN_OR_RETURN(
      Tensor moved,
      Tensor::Allocate(type.WithShape(Permute(type.shape, AxisFirst(axis, type.rank()))), allocator,
                       "a sequence's state"));
  if (type.elements() == 0) return moved;
  const int64_t outer = ProductBefore(type.shape, axis);
  const int64_t length = type.shape[axis];
  const size_t run = type.bytes() / (outer * length);
  for (int64_t i = 0; i < outer * length; ++i) {
    std::copy_n(tensor.data() + i * run, run,
                moved.data() + (i % length * outer + i / length) * run);
  }
  return moved;
}

auto FindByName(auto& tensors, const std::string& name) {
  return std::ranges::find(tensors, name, &NamedTensors::value_type::first);
}

}  // namespace

absl::StatusOr<SequenceState> SequenceState::Create(const Platform& platform, const Model& model,
                                                    const Links& links, NamedTensors initial) {
  ABSL_RETURN_IF_ERROR(WithContext(Scope::CreatePartial(model, initial).status(), "initial"));
  const Graph& graph = model.graph();
  SequenceState state;
  for (const auto& [input, output] : links) {
    const std::string context = "state " + Quote(input);
    const absl::StatusOr<ValueId> result = FindOutput(graph, output);
    if (!result.ok()) return WithContext(result.status(), context);
    const auto first = FindByName(initial, input);
    if (first == initial.end() || input.empty()) {
      return InvalidArgument(context, " has no initial value; give one, even if it is empty");
    }
    Tensor value = first->second;
    initial.erase(first);
    const ValueId source = model.FindSource(input);
    StateLink link{input, output, value.type().rank()};
    // An output that feeds two inputs can grow along one axis only.
    if (!graph.values[source].constant &&
        std::ranges::count(links, output, &Links::value_type::second) == 1) {
      link.axis = GrowthAxis(graph, source, *result, link.rank).value_or(0);
    }
    if (link.axis > 0) {
      ABSL_ASSIGN_OR_RETURN(value, WithAxisFirst(value, link.axis, platform.allocator()));
    }
    state.spec_.state.push_back(std::move(link));
    state.values_.emplace_back(input, AsState(value));
  }
  for (const auto& [name, value] : initial) state.values_.emplace_back(name, AsState(value));
  return state;
}

absl::StatusOr<RunResult> SequenceState::Step(Engine& engine, const Model& model,
                                              NamedTensors feeds, const Strings& fetch,
                                              RunOptions options, Runner run) {
  for (const auto& [name, value] : feeds) {
    if (FindByName(values_, name) == values_.end()) continue;
    return InvalidArgument("feed ", Quote(name),
                           " is kept by the sequence, so a step cannot give it");
  }
  if (variant_ == nullptr || fetch != spec_.fetch) {
    variant_ = nullptr;
    spec_.fetch = fetch;
    ABSL_ASSIGN_OR_RETURN(variant_, engine.VariantOf(model, spec_));
  }
  feeds.insert(feeds.end(), values_.begin(), values_.end());
  options.state_outputs = spec_.state.size();
  if (!device_.empty()) options.device = device_;
  ABSL_ASSIGN_OR_RETURN(RunResult result, run(*variant_, feeds, options));
  // Whatever allocates comes before the first change.
  NamedTensors next = values_;
  for (size_t i = 0; i < spec_.state.size(); ++i) {
    next[i].second = AsState(result.outputs[fetch.size() + i].second);
  }
  device_ = result.device;
  values_ = std::move(next);
  result.outputs.resize(fetch.size());
  return result;
}

bool SequenceState::IsFedBack(const std::string& output) const {
  return std::ranges::count(spec_.state, output, &StateLink::output) > 0;
}

size_t SequenceState::bytes() const {
  size_t bytes = 0;
  for (const auto& [name, value] : values_) bytes += CapacityOf(value);
  return bytes;
}

}  // namespace opserve
