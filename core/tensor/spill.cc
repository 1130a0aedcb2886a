#include "core/tensor/spill.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/base/numbers.h"
#include "core/tensor/host_block.h"

namespace opserve {
namespace {

// Each spilled buffer adds two mappings, and Linux allows a process 65,530 by default.
constexpr size_t kMaxSpilledBuffers = 8192;
// The folder also holds the autotune cache, which must keep its room.
constexpr uint64_t kSpareDiskBytes = uint64_t{1} << 30;

std::atomic<size_t> spilled_buffers = 0;
std::atomic<size_t> spilled_total = 0;

// The whole pages inside a buffer.
std::span<std::byte> PagesOf(std::byte* data, size_t bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGE_SIZE));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t skipped = RoundUp(address, page) - address;
  return {data + skipped, bytes < skipped ? 0 : (bytes - skipped) / page * page};
}

absl::Status CheckRoom(int file, uint64_t bytes) {
  struct statfs disk{};
  if (fstatfs(file, &disk) != 0) return absl::ErrnoToStatus(errno, "cannot inspect the disk");
  if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
    return FailedPrecondition("the folder is itself in memory");
  }
  if (disk.f_bavail * disk.f_bsize >= bytes + kSpareDiskBytes) return absl::OkStatus();
  return ResourceExhausted("the disk would have less than ", FormatBytes(kSpareDiskBytes), " left");
}

absl::Status WriteAll(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "cannot write");
    if (written > 0) bytes = bytes.subspan(written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Spill(std::span<const Buffer> buffers, const std::filesystem::path& folder) {
  std::vector<std::pair<HostBlock*, std::span<std::byte>>> resident;
  uint64_t total = 0;
  for (const Buffer& buffer : buffers) {
    HostBlock* const block = std::get_deleter<HostBlock>(buffer);
    if (block == nullptr || block->data != buffer.get()) continue;
    const std::span<std::byte> pages = PagesOf(block->data, block->bytes);
    if (block->spilled_bytes > 0) {
      madvise(pages.data(), pages.size(), MADV_DONTNEED);
    } else if (!pages.empty() && spilled_buffers + resident.size() < kMaxSpilledBuffers) {
      resident.emplace_back(block, pages);
      total += pages.size();
    }
  }
  if (resident.empty()) return absl::OkStatus();

  std::error_code ignored;  // If the folder cannot be made, opening it says why.
  std::filesystem::create_directories(folder, ignored);
  const int file = open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot create a file");
  const absl::Cleanup close_file = [file] { close(file); };
  ABSL_RETURN_IF_ERROR(CheckRoom(file, total));
  for (const auto& [block, pages] : resident) ABSL_RETURN_IF_ERROR(WriteAll(file, pages));
  // The file is about to be the only copy, so a failed write must show now.
  if (fdatasync(file) != 0) return absl::ErrnoToStatus(errno, "cannot write");
  off_t offset = 0;
  for (const auto& [block, pages] : resident) {
    if (mmap(pages.data(), pages.size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, file, offset) ==
        MAP_FAILED) {
      return absl::ErrnoToStatus(errno, "cannot map the file");
    }
    offset += static_cast<off_t>(pages.size());
    block->spilled_bytes = pages.size();
    *block->tracked_bytes -= pages.size();
    spilled_total += pages.size();
    ++spilled_buffers;
  }
  return absl::OkStatus();
}

size_t SpilledBytes() { return spilled_total; }

bool Unspill(std::byte* data, size_t spilled_bytes) {
  spilled_total -= spilled_bytes;
  --spilled_buffers;
  return mmap(PagesOf(data, 0).data(), spilled_bytes, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

}  // namespace opserve
