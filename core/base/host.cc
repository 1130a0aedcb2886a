#include "core/base/host.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/topology.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

// Stops at "max" and other words, which mean that there is no limit.
std::vector<double> ReadNumbers(const fs::path& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (double number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

template <typename T>
void LowerLimit(std::optional<T>& limit, double value) {
  if (value > 0 && (!limit || value < static_cast<double>(*limit))) limit = static_cast<T>(value);
}

void ReadGroup(const fs::path& folder, CgroupLimits& limits) {
  std::vector<double> cpu = ReadNumbers(folder / "cpu.max");
  for (const char* name : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const double number : ReadNumbers(folder / name)) cpu.push_back(number);
  }
  if (cpu.size() == 2 && cpu[1] > 0) LowerLimit(limits.cpus, cpu[0] / cpu[1]);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const double bytes : ReadNumbers(folder / name)) LowerLimit(limits.memory_bytes, bytes);
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // The limits of every ancestor apply too. In a container, the top folder is its own group.
    fs::path folder = fs::path(root + "/sys/fs/cgroup") / fields[1];
    ReadGroup(folder, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      ReadGroup(folder /= part, limits);
    }
  }
  return limits;
}

int UsableCpus(const CgroupLimits& limits) {
  const auto allowed = static_cast<double>(AllowedCpus().size());
  return std::max(1, static_cast<int>(std::min(allowed, limits.cpus.value_or(allowed))));
}

uint64_t UsableMemory(const CgroupLimits& limits) {
  const auto ram = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
  return std::min(ram, limits.memory_bytes.value_or(ram));
}

std::string CpuModel() {
  std::map<std::string, std::string> fields;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::pair<std::string_view, std::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    fields.emplace(absl::StripAsciiWhitespace(field.first),
                   absl::StripAsciiWhitespace(field.second));
  }
  return absl::StrCat(fields["model name"], " (family ", fields["cpu family"], " model ",
                      fields["model"], ")");
}

int64_t SecondLevelCacheBytes() {
  // The C library does not know it on every CPU, and few have less than this.
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return bytes;
}

}  // namespace opserve
