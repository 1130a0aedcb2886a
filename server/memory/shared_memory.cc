#include "server/memory/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "absl/strings/strip.h"

namespace opserve {
namespace {

bool Fits(uint64_t offset, uint64_t bytes, uint64_t size) {
  return offset <= size && bytes <= size - offset;
}

absl::Status CheckKey(std::string_view key) {
  const std::string_view file = absl::StripPrefix(key, "/");
  if (file.empty() || file == "." || file == ".." || file.size() > NAME_MAX ||
      std::ranges::any_of(file, [](char c) { return c == '/' || c == '\0'; })) {
    return InvalidArgument("key ", Quote(key), " must be the name of one file, such as '/input'");
  }
  return absl::OkStatus();
}

// Each region holds a file descriptor, and half of those are left for connections.
size_t MaxRegions() {
  constexpr rlim_t kMost = 16384;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min(files.rlim_cur / 2, kMost);
}

std::string LastError() { return std::generic_category().message(errno); }

}  // namespace

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedRegion::Open(Spec spec) {
  ABSL_RETURN_IF_ERROR(CheckKey(spec.key));
  std::shared_ptr<SharedRegion> region(new SharedRegion(std::move(spec)));
  const std::string& key = region->spec_.key;
  // Neither follow a link out of the folder, nor wait on a pipe.
  region->descriptor_ = shm_open(key.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0);
  if (region->descriptor_ < 0) {
    const bool missing = errno == ENOENT;
    const std::string cause = LastError();
    return absl::Status(missing ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
                        absl::StrCat("cannot open shared memory ", Quote(key), ": ", cause));
  }
  ABSL_RETURN_IF_ERROR(region->CheckExtent());
  return region;
}

SharedRegion::~SharedRegion() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status SharedRegion::Read(uint64_t offset, std::span<char> target) const {
  for (size_t done = 0; done < target.size();) {
    const ssize_t moved = pread(descriptor_, target.data() + done, target.size() - done,
                                static_cast<off_t>(spec_.offset + offset + done));
    if (moved <= 0) return TransferError(moved);
    done += moved;
  }
  return absl::OkStatus();
}

absl::Status SharedRegion::Write(uint64_t offset, std::string_view bytes) const {
  // Writing would make a shrunken object grow again.
  ABSL_RETURN_IF_ERROR(CheckExtent());
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t moved = pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                                 static_cast<off_t>(spec_.offset + offset + done));
    if (moved <= 0) return TransferError(moved);
    done += moved;
  }
  return absl::OkStatus();
}

absl::Status SharedRegion::CheckExtent() const {
  struct stat file{};
  if (fstat(descriptor_, &file) != 0 || !S_ISREG(file.st_mode)) {
    return InvalidArgument(Quote(spec_.key), " is not a shared memory object");
  }
  if (Fits(spec_.offset, spec_.bytes, file.st_size)) return absl::OkStatus();
  return InvalidArgument("region ", Quote(spec_.name), " takes ", spec_.bytes, " bytes at offset ",
                         spec_.offset, ", but ", Quote(spec_.key), " has ", file.st_size, " bytes");
}

absl::Status SharedRegion::TransferError(ssize_t result) const {
  if (result == 0) {
    return InvalidArgument(Quote(spec_.key), " has shrunk since region ", Quote(spec_.name),
                           " was registered");
  }
  const std::string cause = LastError();
  return FailedPrecondition("cannot use region ", Quote(spec_.name), ": ", cause);
}

absl::Status SharedMemory::Register(SharedRegion::Spec spec) {
  ABSL_RETURN_IF_ERROR(CheckEnabled());
  if (spec.name.empty() || spec.name.size() > NAME_MAX) {
    return InvalidArgument("a region's name has 1 to ", NAME_MAX, " bytes, not ", spec.name.size());
  }
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const SharedRegion> region,
                        SharedRegion::Open(std::move(spec)));
  const std::scoped_lock lock(mutex_);
  if (regions_.size() >= MaxRegions()) {
    return ResourceExhausted(regions_.size(), " regions are registered already; the limit is half ",
                             "of the server's open files (ulimit -n), and at most 16384");
  }
  if (regions_.emplace(region->spec().name, region).second) return absl::OkStatus();
  return absl::AlreadyExistsError("region " + Quote(region->spec().name) +
                                  " is registered already");
}

void SharedMemory::Unregister(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (name.empty()) regions_.clear();
  regions_.erase(name);
}

absl::StatusOr<std::vector<SharedRegion::Spec>> SharedMemory::List(const std::string& name) const {
  if (!name.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const SharedRegion> region, FindRegion(name));
    return std::vector{region->spec()};
  }
  std::vector<SharedRegion::Spec> specs;
  const std::scoped_lock lock(mutex_);
  for (const auto& [unused, region] : regions_) specs.push_back(region->spec());
  return specs;
}

absl::StatusOr<SharedSlice> SharedMemory::Find(const std::string& name, uint64_t offset,
                                               uint64_t bytes) const {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const SharedRegion> region, FindRegion(name));
  if (!Fits(offset, bytes, region->spec().bytes)) {
    return InvalidArgument(bytes, " bytes at offset ", offset, " do not fit region ", Quote(name),
                           ", which has ", region->spec().bytes);
  }
  return SharedSlice{std::move(region), offset, bytes};
}

absl::Status SharedMemory::CheckEnabled() const {
  if (enabled_) return absl::OkStatus();
  return FailedPrecondition("shared memory is off; start the server with --system-shared-memory");
}

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedMemory::FindRegion(
    const std::string& name) const {
  ABSL_RETURN_IF_ERROR(CheckEnabled());
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(name);
  if (found == regions_.end()) return NotFound("no region ", Quote(name), " is registered");
  return found->second;
}

}  // namespace opserve
