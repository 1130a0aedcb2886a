#ifndef OPSERVE_CORE_RUNTIME_WEIGHT_SPILLER_H_
#define OPSERVE_CORE_RUNTIME_WEIGHT_SPILLER_H_

#include <filesystem>
#include <thread>

#include "core/runtime/plan_cache.h"

namespace opserve {

// Once kernels have packed a weight, no run reads the original. It is still needed to tune and to
// pack other formats, so the returned thread moves such originals from memory to files in `folder`;
// see Spill. If that fails they stay in memory.
std::jthread StartWeightSpiller(const PlanCache& plans, std::filesystem::path folder);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WEIGHT_SPILLER_H_
