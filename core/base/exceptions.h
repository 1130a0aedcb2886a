#ifndef OPSERVE_CORE_BASE_EXCEPTIONS_H_
#define OPSERVE_CORE_BASE_EXCEPTIONS_H_

#include <exception>
#include <new>

#include "core/base/status.h"

namespace opserve {

// Calls `work`, which returns a Status or a StatusOr. An exception from a library becomes an error
// status.
template <typename Work>
auto CatchExceptions(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("the machine is out of memory; lower --max-memory to refuse sooner");
  } catch (const std::exception& error) {
    return Internal(error.what());
  }
}

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_EXCEPTIONS_H_
