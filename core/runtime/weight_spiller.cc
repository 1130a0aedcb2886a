#include "core/runtime/weight_spiller.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/periodic_task.h"
#include "core/tensor/spill.h"

namespace opserve {

std::jthread StartWeightSpiller(const PlanCache& plans, std::filesystem::path folder) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kInterval(500);
  constexpr std::chrono::minutes kRetryInterval(5);
  return RepeatEvery(
      kInterval, [&plans, kRetryInterval, folder = std::move(folder),
                  retry_at = Clock::time_point()](const std::stop_token& stop) mutable {
        if (Clock::now() < retry_at) return;
        const absl::Status status = CatchExceptions([&]() -> absl::Status {
          for (const std::shared_ptr<WeightPool>& pool : plans.WeightPools()) {
            if (stop.stop_requested()) break;
            ABSL_RETURN_IF_ERROR(Spill(pool->UnreadSources(), folder));
          }
          return absl::OkStatus();
        });
        if (status.ok()) return;
        if (retry_at == Clock::time_point()) {
          spdlog::info("the originals of packed weights stay in memory, and do not move to {}: {}",
                       Quote(folder.string()), status.message());
        }
        retry_at = Clock::now() + kRetryInterval;
      });
}

}  // namespace opserve
