#include "core/backends/cuda/nvidia/descriptor.h"

#include <algorithm>
#include <utility>

#include "core/backends/cuda/device/handles.h"

namespace opserve::cuda {

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t raw = nullptr;
  state_->status = CheckCudnn(cudnnBackendCreateDescriptor(type, &raw), "creating a descriptor");
  if (status().ok()) state_->raw.reset(raw, cudnnBackendDestroyDescriptor);
}

Descriptor::Descriptor(std::shared_ptr<void> finalized) { state_->raw = std::move(finalized); }

Descriptor& Descriptor::SetArray(Name name, Type type, size_t count, const void* values) {
  if (!status().ok()) return *this;
  if (const cudnnStatus_t result =
          cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), values)) {
    state_->status = CheckCudnn(result, absl::StrCat("setting attribute ", name));
  }
  return *this;
}

Descriptor& Descriptor::SetParts(Name name, std::span<const Descriptor> parts) {
  std::vector<cudnnBackendDescriptor_t> raw;
  for (const Descriptor& part : parts) {
    state_->status.Update(part.status());
    state_->kept.push_back(part);
    raw.push_back(part.get());
  }
  return SetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw.size(),
                  static_cast<const void*>(raw.data()));
}

Descriptor& Descriptor::Finalize() {
  if (status().ok()) {
    state_->status = CheckCudnn(cudnnBackendFinalize(get()), "finalizing a descriptor");
  }
  return *this;
}

absl::StatusOr<size_t> Descriptor::Read(Name name, Type type, size_t max_count,
                                        void* values) const {
  ABSL_RETURN_IF_ERROR(status());
  int64_t count = 0;
  if (const cudnnStatus_t result = cudnnBackendGetAttribute(
          get(), name, type, static_cast<int64_t>(max_count), &count, values)) {
    return CheckCudnn(result, absl::StrCat("reading attribute ", name));
  }
  return count;
}

absl::StatusOr<std::vector<Descriptor>> Descriptor::GetParts(Name name,
                                                             cudnnBackendDescriptorType_t type,
                                                             size_t max_count) const {
  // cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> raw;
  for (size_t i = 0; i < max_count; ++i) {
    const Descriptor& part = parts.emplace_back(type);
    ABSL_RETURN_IF_ERROR(part.status());
    part.state_->kept.push_back(*this);
    raw.push_back(part.get());
  }
  if (max_count == 0) return parts;
  ABSL_ASSIGN_OR_RETURN(const size_t count, Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, max_count,
                                                 static_cast<void*>(raw.data())));
  parts.erase(parts.begin() + static_cast<int64_t>(std::min(count, max_count)), parts.end());
  return parts;
}

}  // namespace opserve::cuda
