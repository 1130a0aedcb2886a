#ifndef OPSERVE_CORE_BASE_TOPOLOGY_H_
#define OPSERVE_CORE_BASE_TOPOLOGY_H_

#include <string>
#include <vector>

namespace opserve {

// How the CPUs that the process may use are arranged.
struct CpuTopology {
  int cores = 0;           // The hyperthreads of one core count once.
  std::vector<int> nodes;  // The NUMA nodes that have one of the CPUs.
};

std::vector<int> AllowedCpus();

// `root` is prefixed to the paths under /sys, so that a test can supply its own files. A CPU that
// the system does not describe counts as a core of its own.
CpuTopology ReadCpuTopology(const std::vector<int>& cpus, const std::string& root = "");

// How many of `threads` threads a lone request should use.
int ThreadsForOneRequest(int threads, const CpuTopology& topology);

// Spreads the memory that this thread and its later threads allocate over `nodes`, unless the
// process was started with a memory policy. Returns whether it did.
bool InterleaveMemory(const std::vector<int>& nodes);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_TOPOLOGY_H_
