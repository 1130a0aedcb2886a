#include "tests/unit/cuda/emulator/guarded_provider.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <new>
#include <utility>

#include "core/backends/cuda/kernels/portable.h"
#include "core/base/numbers.h"
#include "tests/unit/cuda/emulator/emulated_device.h"

namespace opserve::testing {
namespace {

// As a float it is NaN, so that reading it shows too.
constexpr std::byte kGuardByte{0xFF};

// Bytes that end as near to a forbidden page as their alignment allows, with guard bytes around.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size)
      : size_(size), page_(getpagesize()), open_(RoundUp(size + cuda::kPackBytes, page_)) {
    void* const mapped =
        mmap(nullptr, open_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<std::byte*>(mapped) + page_;
    mprotect(begin_, open_, PROT_READ | PROT_WRITE);
    std::fill_n(begin_, open_, kGuardByte);
  }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes() { munmap(begin_ - page_, open_ + 2 * page_); }

  std::byte* data() const { return begin_ + open_ - RoundUp<size_t>(size_, cuda::kPackBytes); }

  void CopyFrom(const void* source) const {
    std::copy_n(static_cast<const std::byte*>(source), size_, data());
  }
  void CopyTo(void* target) const { std::copy_n(data(), size_, static_cast<std::byte*>(target)); }
  bool Equals(const void* other) const {
    return std::equal(data(), data() + size_, static_cast<const std::byte*>(other));
  }

  bool GuardsHold() const {
    const auto intact = [](std::byte byte) { return byte == kGuardByte; };
    return std::all_of(begin_, data(), intact) &&
           std::all_of(data() + size_, begin_ + open_, intact);
  }

 private:
  size_t size_;
  size_t page_;
  size_t open_;
  std::byte* begin_;
};

class GuardedKernel : public Kernel {
 public:
  GuardedKernel(const Problem& problem, std::unique_ptr<Kernel> kernel)
      : kernel_(std::move(kernel)),
        in_place_(problem.pointwise && problem.input().shape == problem.output().shape) {
    for (const Operand& input : problem.inputs) input_bytes_.push_back(input.type.bytes());
    for (const TensorType& output : problem.outputs) output_bytes_.push_back(output.bytes());
  }

  absl::Status Run(const KernelArgs& args) const override {
    auto& stream = static_cast<EmulatedStream&>(args.stream);
    return stream.Enqueue([this, &stream,
                           inputs = std::vector(args.inputs.begin(), args.inputs.end()),
                           outputs = std::vector(args.outputs.begin(), args.outputs.end())] {
      return RunGuarded(inputs, outputs, stream);
    });
  }

  size_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

 private:
  absl::Status RunGuarded(const std::vector<const void*>& inputs, const std::vector<void*>& outputs,
                          Stream& stream) const {
    std::deque<GuardedBytes> copies;
    std::vector<const void*> own_inputs;
    std::vector<void*> own_outputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      copies.emplace_back(input_bytes_[i]).CopyFrom(inputs[i]);
      own_inputs.push_back(copies.back().data());
    }
    for (const size_t bytes : output_bytes_)
      own_outputs.push_back(copies.emplace_back(bytes).data());
    if (in_place_) {
      copies.back().CopyFrom(inputs[0]);
      own_inputs[0] = own_outputs[0];
    }
    void* const scratch = copies.emplace_back(scratch_bytes()).data();
    ABSL_RETURN_IF_ERROR(kernel_->Run({own_inputs, own_outputs, scratch, stream}));
    if (!std::ranges::all_of(copies, &GuardedBytes::GuardsHold)) {
      return Internal("the kernel wrote outside an operand");
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!copies[i].Equals(inputs[i])) return Internal("the kernel changed input ", i);
    }
    for (size_t i = 0; i < outputs.size(); ++i) copies[inputs.size() + i].CopyTo(outputs[i]);
    return absl::OkStatus();
  }

  std::unique_ptr<Kernel> kernel_;
  bool in_place_;
  std::vector<size_t> input_bytes_;
  std::vector<size_t> output_bytes_;
};

class GuardedProvider : public KernelProvider {
 public:
  GuardedProvider(std::shared_ptr<const KernelProvider> provider, bool channels_last)
      : provider_(std::move(provider)), channels_last_(channels_last) {}

  std::string version() const override { return provider_->version(); }
  bool CanFuse(const Problem& problem) const override { return provider_->CanFuse(problem); }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics = provider_->ListTactics(problem, layout);
    if (channels_last_ && HasChannelsLastTactic(problem)) std::erase_if(tactics, ReadsPlain);
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    ABSL_ASSIGN_OR_RETURN(auto kernel, provider_->Prepare(problem, tactic, context));
    return std::make_unique<GuardedKernel>(problem, std::move(kernel));
  }

 private:
  static bool ReadsPlain(const Tactic& tactic) { return tactic.inputs.front() == Layout::kPlain; }

  bool HasChannelsLastTactic(const Problem& problem) const {
    return std::ranges::any_of(kAllLayouts, [&](Layout layout) {
      return !std::ranges::all_of(provider_->ListTactics(problem, layout), ReadsPlain);
    });
  }

  std::shared_ptr<const KernelProvider> provider_;
  bool channels_last_;
};

}  // namespace

std::shared_ptr<const KernelProvider> Guard(std::shared_ptr<const KernelProvider> provider,
                                            bool channels_last) {
  return std::make_shared<GuardedProvider>(std::move(provider), channels_last);
}

}  // namespace opserve::testing
