#ifndef OPSERVE_SERVER_MEMORY_SHARED_MEMORY_H_
#define OPSERVE_SERVER_MEMORY_SHARED_MEMORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace opserve {

// A part of a POSIX shared memory object. It is read and written through its descriptor and never
// mapped, so that a client that shrinks the object causes an error and not SIGBUS. Thread-safe.
class SharedRegion {
 public:
  struct Spec {
    std::string name;
    std::string key;
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  static absl::StatusOr<std::shared_ptr<const SharedRegion>> Open(Spec spec);
  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  const Spec& spec() const { return spec_; }

  // Offsets are from the region's start, and the caller keeps within it.
  absl::Status Read(uint64_t offset, std::span<char> target) const;
  absl::Status Write(uint64_t offset, std::string_view bytes) const;

 private:
  explicit SharedRegion(Spec spec) : spec_(std::move(spec)) {}

  absl::Status CheckExtent() const;
  absl::Status TransferError(ssize_t result) const;

  const Spec spec_;
  int descriptor_ = -1;
};

// The location of one tensor's bytes. It keeps the region open, even after that is unregistered.
struct SharedSlice {
  std::shared_ptr<const SharedRegion> region;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// The regions that clients have registered. Thread-safe.
class SharedMemory {
 public:
  explicit SharedMemory(bool enabled) : enabled_(enabled) {}

  bool enabled() const { return enabled_; }

  absl::Status Register(SharedRegion::Spec spec);

  // For these two, an empty name means all regions.
  void Unregister(const std::string& name);
  absl::StatusOr<std::vector<SharedRegion::Spec>> List(const std::string& name) const;

  absl::StatusOr<SharedSlice> Find(const std::string& name, uint64_t offset, uint64_t bytes) const;

 private:
  absl::Status CheckEnabled() const;
  absl::StatusOr<std::shared_ptr<const SharedRegion>> FindRegion(const std::string& name) const;

  const bool enabled_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const SharedRegion>> regions_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_SHARED_MEMORY_H_
