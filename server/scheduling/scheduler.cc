#include "server/scheduling/scheduler.h"

#include "server/scheduling/batcher.h"

namespace opserve {
namespace {

// Runs each request alone, as soon as a worker is free.
class DirectScheduler final : public Scheduler {
 public:
  DirectScheduler(Engine& engine, bool record_shapes)
      : engine_(engine), record_shapes_(record_shapes) {}

  absl::StatusOr<ScheduledResult> Run(const Model& model, const NamedTensors& feeds,
                                      const RunOptions& options, RunControl& control) override {
    ABSL_ASSIGN_OR_RETURN(RunResult result, engine_.Run(model, feeds, options, control));
    if (record_shapes_) engine_.RecordShapes(model, feeds, options);
    return ScheduledResult{std::move(result)};
  }

 private:
  Engine& engine_;
  const bool record_shapes_;
};

}  // namespace

std::shared_ptr<Scheduler> MakeScheduler(Engine& engine, HostAllocator& allocator,
                                         const BatchingOptions& batching) {
  auto direct = std::make_shared<DirectScheduler>(engine, /*record_shapes=*/true);
  if (!batching.enabled()) return direct;
  return std::make_shared<Batcher>(engine, allocator, batching, std::move(direct));
}

std::shared_ptr<Scheduler> MakeOneShotScheduler(Engine& engine) {
  return std::make_shared<DirectScheduler>(engine, /*record_shapes=*/false);
}

}  // namespace opserve
