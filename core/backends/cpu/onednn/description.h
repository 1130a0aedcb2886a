#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_DESCRIPTION_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_DESCRIPTION_H_

#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel/kernel.h"

namespace opserve::onednn {

// Ties one of a primitive's arguments to one of a problem's inputs.
struct Binding {
  int argument;
  int input;
  dnnl::memory::desc memory;
};

// A problem in oneDNN's terms, for one choice of layouts.
struct Description {
  // An iterator over oneDNN's implementations. It is empty if there is none.
  dnnl::primitive_desc_base implementations;
  Tactic tactic;  // Its id is filled in per implementation.
  std::vector<Binding> inputs;
  dnnl::memory::desc output;
  // An input, as it is stored, that each implementation may want in a format of its own.
  std::optional<Binding> weights;
  // If set, it runs after the primitive and changes the output in place, without scratch memory.
  std::function<absl::Status(const KernelArgs&)> postprocess;
};

const dnnl::engine& Engine();

// float32 memory.
dnnl::memory::desc Memory(const Shape& shape, Layout layout = Layout::kPlain);
dnnl::memory::desc StridedMemory(const Shape& shape, const Shape& strides);
dnnl::memory::desc AnyMemory(const Shape& shape);

// Strict float32 arithmetic, in scratch memory that the caller gives.
dnnl::primitive_attr StrictAttributes();

// Whether AddEpilogue takes the epilogue, whose operands may vary along `axis` alone or have the
// output's whole shape.
bool SupportsEpilogue(const Problem& problem, size_t axis);

// Returns StrictAttributes with the first of `steps` as post-ops, and binds their operands in
// `description`. The steps from the first activation on become its `postprocess`.
dnnl::primitive_attr AddEpilogue(const Problem& problem, std::span<const Pointwise> steps,
                                 Description& description);

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_DESCRIPTION_H_
