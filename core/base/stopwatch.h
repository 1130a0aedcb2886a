#ifndef OPSERVE_CORE_BASE_STOPWATCH_H_
#define OPSERVE_CORE_BASE_STOPWATCH_H_

#include <chrono>

namespace opserve {

// Measures the time since it was constructed. Any thread may read it.
class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_STOPWATCH_H_
