#ifndef OPSERVE_CORE_BASE_HOST_H_
#define OPSERVE_CORE_BASE_HOST_H_

#include <cstdint>
#include <optional>
#include <string>

namespace opserve {

// The limits that the process's control groups set, in cgroup version 1 or 2.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> memory_bytes;
};

// `root` is prefixed to the paths under /proc and /sys, so that a test can supply its own files.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

// The CPU quota rounded down or the affinity, whichever is less, and at least 1.
int UsableCpus(const CgroupLimits& limits);

// The cgroup's limit or the RAM, whichever is less.
uint64_t UsableMemory(const CgroupLimits& limits);

// Such as "AMD EPYC (family 25 model 1)". Virtual machines shorten the name, hence the numbers.
std::string CpuModel();

// The size of one core's second-level cache.
int64_t SecondLevelCacheBytes();

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_HOST_H_
