#ifndef OPSERVE_TESTS_UNIT_CUDA_EMULATOR_GUARDED_PROVIDER_H_
#define OPSERVE_TESTS_UNIT_CUDA_EMULATOR_GUARDED_PROVIDER_H_

#include <memory>

#include "core/kernel/kernel.h"

namespace opserve::testing {

// Runs the provider's kernels on an EmulatedStream, with each operand in memory of its own. A write
// beside an operand or into an input fails the run, and an access further out ends the process.
// A pointwise op runs in place where it can, as it does after a convolution. With
// `channels_last` an op that can read that layout has no other tactic.
std::shared_ptr<const KernelProvider> Guard(std::shared_ptr<const KernelProvider> provider,
                                            bool channels_last);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_UNIT_CUDA_EMULATOR_GUARDED_PROVIDER_H_
