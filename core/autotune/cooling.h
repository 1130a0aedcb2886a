#ifndef OPSERVE_CORE_AUTOTUNE_COOLING_H_
#define OPSERVE_CORE_AUTOTUNE_COOLING_H_

#include <cstddef>
#include <span>

namespace opserve {

// Pushes memory out of every cache of the CPU, as a model's other layers do to a layer's weights.
void Cool(std::span<const std::byte> bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_COOLING_H_
