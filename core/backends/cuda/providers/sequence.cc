#include "core/backends/cuda/providers/sequence.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/base/numbers.h"

namespace opserve::cuda {
namespace {

void* Target(const Address& address, const KernelArgs& args) {
  void* const base = address.base == Address::Base::kOutput ? args.outputs[0] : args.scratch;
  return static_cast<std::byte*>(base) + address.offset;
}

}  // namespace

Address Sequence::Reserve(size_t bytes) {
  const Address address{.base = Address::Base::kScratch, .offset = reserved_bytes_};
  reserved_bytes_ += RoundUp(bytes, kAlignment);
  return address;
}

void Sequence::Pack(int input, Buffer copy) {
  if (input >= std::ssize(packed_)) packed_.resize(input + 1);
  packed_[input] = std::move(copy);
}

void Sequence::Add(std::shared_ptr<const Kernel> kernel, std::vector<Address> inputs,
                   Address output) {
  workspace_bytes_ = std::max(workspace_bytes_, kernel->scratch_bytes());
  calls_.push_back({std::move(kernel), std::move(inputs), output});
}

const void* Sequence::Source(const Address& address, const KernelArgs& args) const {
  if (address.base != Address::Base::kInput) return Target(address, args);
  const std::byte* const base = has_packed(address.input) ? packed_[address.input].get()
                                                          : args.input<std::byte>(address.input);
  return base + address.offset;
}

absl::Status Sequence::Run(const KernelArgs& args) const {
  void* const workspace =
      workspace_bytes_ == 0 ? nullptr : static_cast<std::byte*>(args.scratch) + reserved_bytes_;
  for (const Call& call : calls_) {
    absl::InlinedVector<const void*, 8> inputs;
    for (const Address& address : call.inputs) inputs.push_back(Source(address, args));
    void* const output = Target(call.output, args);
    ABSL_RETURN_IF_ERROR(call.kernel->Run({inputs, {&output, 1}, workspace, args.stream}));
  }
  return absl::OkStatus();
}

}  // namespace opserve::cuda
