#include "server/memory/process_usage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

namespace opserve {
namespace {

struct MappedBytes {
  uint64_t all = 0;
  uint64_t resident = 0;
  uint64_t resident_in_files = 0;
  uint64_t data = 0;
};

MappedBytes ReadMappedBytes() {
  // It stays open, so that it can be read when the process has run out of descriptors.
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 256> text{};
  MappedBytes mapped;
  if (pread(kFile, text.data(), text.size() - 1, 0) <= 0) return mapped;
  std::istringstream pages(text.data());
  uint64_t unused = 0;
  for (uint64_t* const field :
       {&mapped.all, &mapped.resident, &mapped.resident_in_files, &unused, &unused, &mapped.data}) {
    pages >> *field;
    *field *= sysconf(_SC_PAGE_SIZE);
  }
  return mapped;
}

}  // namespace

ProcessUsage ReadProcessUsage() {
  ProcessUsage usage;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> usage.resident_bytes;
    if (word == "Threads:") status >> usage.threads;
  }
  usage.resident_bytes *= 1024;
  std::error_code error;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; file != end;
       file.increment(error)) {
    ++usage.open_files;
  }
  usage.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return usage;
}

uint64_t AnonymousResidentBytes() {
  const MappedBytes mapped = ReadMappedBytes();
  return mapped.resident - mapped.resident_in_files;
}

std::optional<uint64_t> SpareAddressSpace() {
  constexpr uint64_t kMarginBytes = 128 << 20;
  std::optional<uint64_t> spare;
  for (const auto& [resource, field] :
       {std::pair(RLIMIT_AS, &MappedBytes::all), std::pair(RLIMIT_DATA, &MappedBytes::data)}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const uint64_t taken = std::min(ReadMappedBytes().*field + kMarginBytes, limit.rlim_cur);
    spare = std::min(limit.rlim_cur - taken, spare.value_or(limit.rlim_cur));
  }
  return spare;
}

}  // namespace opserve
