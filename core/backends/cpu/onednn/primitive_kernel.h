#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_KERNEL_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_KERNEL_H_

#include <memory>

#include "core/backends/cpu/onednn/description.h"
#include "core/base/status.h"

namespace opserve::onednn {

// Creates a kernel for the implementation that `description` currently points at. Constant weights
// are packed now, and others in every run.
absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const Problem& problem,
                                                     const Description& description,
                                                     const PrepareContext& context);

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_KERNEL_H_
