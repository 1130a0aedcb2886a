#include "core/base/topology.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace opserve {

std::vector<int> AllowedCpus() {
  cpu_set_t affinity;
  const bool known = sched_getaffinity(0, sizeof(affinity), &affinity) == 0;
  const int count = known ? CPU_SETSIZE : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  std::vector<int> cpus;
  for (int cpu = 0; cpu < count; ++cpu) {
    if (!known || CPU_ISSET(cpu, &affinity)) cpus.push_back(cpu);
  }
  return cpus;
}

CpuTopology ReadCpuTopology(const std::vector<int>& cpus, const std::string& root) {
  std::set<std::string> cores;
  std::set<int> nodes;
  for (const int cpu : cpus) {
    const std::filesystem::path folder = absl::StrCat(root, "/sys/devices/system/cpu/cpu", cpu);
    std::string siblings = absl::StrCat(cpu);
    std::ifstream(folder / "topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      const std::string name = entry.path().filename();
      std::string_view number = name;
      int node = 0;
      if (absl::ConsumePrefix(&number, "node") && absl::SimpleAtoi(number, &node))
        nodes.insert(node);
    }
  }
  return {static_cast<int>(cores.size()), {nodes.begin(), nodes.end()}};
}

// Two hyperthreads share one core's arithmetic units, so the second adds little but smaller pieces
// of work. Small virtual machines are the exception: their hyperthreads often run on separate
// cores.
int ThreadsForOneRequest(int threads, const CpuTopology& topology) {
  constexpr int kMinTrustedCores = 4;
  return topology.cores < kMinTrustedCores ? threads : std::min(threads, topology.cores);
}

bool InterleaveMemory(const std::vector<int>& nodes) {
  std::bitset<64> mask;
  for (const int node : nodes) {
    if (node >= std::ssize(mask)) return false;
    mask.set(node);
  }
  int policy = MPOL_DEFAULT;
  const uint64_t bits = mask.to_ullong();
  return syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) == 0 &&
         policy == MPOL_DEFAULT &&
         syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &bits, mask.size() + 1) == 0;
}

}  // namespace opserve
