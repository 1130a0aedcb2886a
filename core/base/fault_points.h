#ifndef OPSERVE_CORE_BASE_FAULT_POINTS_H_
#define OPSERVE_CORE_BASE_FAULT_POINTS_H_

// Named places where a test can hold a thread or make an operation fail, so that races and faults
// repeat. They are off, and cost one comparison, unless the server starts with OPSERVE_FAULT_POINTS
// naming a folder. A thread then connects to the Unix socket there that has the point's name, if
// there is one, and waits: the test closes the connection to let it go on, or sends a byte to make
// it fail. No call to the server can turn one on.

namespace opserve {

// The value of OPSERVE_FAULT_POINTS, or null if fault points are off.
extern const char* const kFaultPointFolder;

// Blocks on the point's socket, if there is one. Returns true if the test asked for a failure.
bool WaitForTest(const char* point);

// Whether the caller is to act as if its operation had failed.
[[nodiscard]] inline bool FaultPoint(const char* name) {
  return kFaultPointFolder != nullptr && WaitForTest(name);
}

// A fault point at which a test can only pause the thread.
inline void PausePoint(const char* name) { static_cast<void>(FaultPoint(name)); }

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_FAULT_POINTS_H_
