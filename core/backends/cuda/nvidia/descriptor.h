#ifndef OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DESCRIPTOR_H_
#define OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DESCRIPTOR_H_

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/base/status.h"

namespace opserve::cuda {

// A descriptor of cuDNN's graph API. Copies share it, and it keeps alive the descriptors that were
// set as its attributes. `status` returns its first error, or theirs. Not thread-safe.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  explicit Descriptor(std::shared_ptr<void> finalized);

  cudnnBackendDescriptor_t get() const { return state_->raw.get(); }
  const absl::Status& status() const { return state_->status; }

  Descriptor& SetArray(Name name, Type type, size_t count, const void* values);
  template <typename T>
  Descriptor& Set(Name name, Type type, const T& value) {
    return SetArray(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& SetInts(Name name, std::span<const int64_t> values) {
    return SetArray(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor& SetInt(Name name, int64_t value) { return SetInts(name, {&value, 1}); }
  Descriptor& SetParts(Name name, std::span<const Descriptor> parts);
  Descriptor& SetPart(Name name, const Descriptor& part) { return SetParts(name, {&part, 1}); }
  Descriptor& Finalize();

  // Up to `max_count` values of an attribute.
  template <typename T>
  absl::StatusOr<std::vector<T>> GetArray(Name name, Type type, size_t max_count) const {
    std::vector<T> values(max_count);
    ABSL_ASSIGN_OR_RETURN(const size_t count,
                          Read(name, type, max_count, static_cast<void*>(values.data())));
    values.resize(std::min(count, max_count));
    return values;
  }
  template <typename T>
  absl::StatusOr<T> Get(Name name, Type type) const {
    T value{};
    ABSL_RETURN_IF_ERROR(Read(name, type, 1, &value).status());
    return value;
  }
  absl::StatusOr<size_t> CountParts(Name name) const {
    return Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  }
  absl::StatusOr<std::vector<Descriptor>> GetParts(Name name, cudnnBackendDescriptorType_t type,
                                                   size_t max_count) const;

 private:
  struct State {
    std::vector<Descriptor> kept;
    std::shared_ptr<void> raw;
    absl::Status status;
  };

  absl::StatusOr<size_t> Read(Name name, Type type, size_t max_count, void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DESCRIPTOR_H_
