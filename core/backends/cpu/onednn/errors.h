#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ERRORS_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ERRORS_H_

#include <new>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/base/exceptions.h"

namespace opserve::onednn {

// Running out of memory must not look like a faulty tactic, which the cache would exclude for good.
inline void ThrowIfOutOfMemory(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
}

// As CatchExceptions, with oneDNN's own shortage of memory as RESOURCE_EXHAUSTED.
template <typename Work>
auto CatchErrors(const Work& work) -> decltype(work()) {
  return CatchExceptions([&]() -> decltype(work()) {
    try {
      return work();
    } catch (const dnnl::error& error) {
      ThrowIfOutOfMemory(error.status);
      throw;
    }
  });
}

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_ERRORS_H_
