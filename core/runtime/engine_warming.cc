// The part of Engine that makes plans ready before requests ask for them.

#include <algorithm>
#include <ranges>

#include "core/runtime/engine.h"
#include "core/runtime/execution.h"
#include "core/runtime/hot_shapes.h"

namespace opserve {
namespace {

absl::StatusOr<NamedTensors> ZerosOf(const HotShape& shape, HostAllocator& allocator) {
  NamedTensors feeds;
  for (const auto& [name, type] : shape.feeds) {
    ABSL_ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Allocate(type, allocator, "a warm start"));
    std::fill_n(zeros.data(), type.bytes(), std::byte{0});
    feeds.emplace_back(name, zeros);
  }
  return feeds;
}

}  // namespace

void Engine::RecordShapes(const Model& model, const NamedTensors& feeds,
                          const RunOptions& options) {
  if (!options.reference && !options.untuned) hot_shapes_->Record(model.handle(), feeds, options);
}

absl::StatusOr<size_t> Engine::WarmStart(const Model& model, RunControl& control,
                                         const std::string& predecessor) {
  std::vector<HotShape> shapes = hot_shapes_->ForModel(model.handle());
  if (shapes.empty() && !predecessor.empty()) shapes = hot_shapes_->ForModel(predecessor);
  shapes.resize(std::min(shapes.size(), config_.warm_shapes));
  const bool measure_first = !predecessor.empty() && config_.tuning == TuningMode::kBlocking;
  size_t warmed = 0;
  // Run the most used shape last, so that the plan cache would evict it last.
  for (const HotShape& shape : std::views::reverse(shapes)) {
    const absl::StatusOr<NamedTensors> zeros = ZerosOf(shape, platform_.allocator());
    if (zeros.ok() && WarmUp(model, *zeros, shape.options, measure_first, control).ok()) {
      ++warmed;
    }
    control.poll();
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
  }
  return warmed;
}

absl::StatusOr<RunResult> Engine::WarmUpPlans(const Model& model, const NamedTensors& feeds,
                                              const RunOptions& options, RunControl& control) {
  return WarmUp(model, feeds, options, config_.tuning == TuningMode::kBlocking, control);
}

absl::StatusOr<RunResult> Engine::WarmUp(const Model& model, const NamedTensors& feeds,
                                         const RunOptions& options, bool measure_first,
                                         RunControl& control) {
  // Synthetic feeds may keep a model's loop from ending, so set a deadline.
  const std::chrono::seconds timeout(measure_first ? 300 : 20);
  RunControl bounded{Cancellation(Cancellation::Clock::now() + timeout)};
  bounded.poll = [&] {
    control.poll();
    if (!control.cancellation.Check().ok()) bounded.cancellation.Cancel();
  };
  return Serve(model, feeds, options, {.warm_up = true, .measure_first = measure_first}, bounded);
}

}  // namespace opserve
