#ifndef OPSERVE_CORE_BASE_THREAD_TIME_H_
#define OPSERVE_CORE_BASE_THREAD_TIME_H_

#include <ctime>

#include "absl/time/time.h"

namespace opserve {

// The processor time that the calling thread has used.
inline double ThreadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
}

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_THREAD_TIME_H_
