#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_SEQUENCE_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_SEQUENCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/kernel/kernel.h"

namespace opserve::cuda {

// An offset into an input, the output or the scratch memory, which is resolved when a Sequence
// runs.
struct Address {
  enum class Base : uint8_t { kInput, kOutput, kScratch };

  static Address Input(int index) { return {Base::kInput, index}; }
  static Address Output() { return {Base::kOutput}; }

  Address Plus(size_t bytes) const { return {base, input, offset + bytes}; }

  Base base;
  int input = 0;
  size_t offset = 0;
};

// A kernel that runs other kernels in turn, each with one output. One thread builds it; after that
// several may run it at once.
class Sequence : public Kernel {
 public:
  // Reserves scratch memory for an intermediate result.
  Address Reserve(size_t bytes);

  // Makes the addresses of a constant input refer to `copy`.
  void Pack(int input, Buffer copy);

  void Add(std::shared_ptr<const Kernel> kernel, std::vector<Address> inputs, Address output);

  absl::Status Run(const KernelArgs& args) const override;
  size_t scratch_bytes() const override { return reserved_bytes_ + workspace_bytes_; }
  bool has_packed(size_t input) const override {
    return input < packed_.size() && packed_[input] != nullptr;
  }

 private:
  struct Call {
    std::shared_ptr<const Kernel> kernel;
    std::vector<Address> inputs;
    Address output;
  };

  const void* Source(const Address& address, const KernelArgs& args) const;

  std::vector<Call> calls_;
  std::vector<Buffer> packed_;
  size_t reserved_bytes_ = 0;
  size_t workspace_bytes_ = 0;  // The calls share it. It lies behind the reserved bytes.
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_SEQUENCE_H_
