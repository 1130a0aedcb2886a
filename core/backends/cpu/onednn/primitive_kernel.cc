#include "core/backends/cpu/onednn/primitive_kernel.h"

#include <algorithm>
#include <utility>

#include "core/backends/cpu/onednn/errors.h"
#include "core/backends/cpu/onednn/primitive.h"
#include "core/base/numbers.h"

namespace opserve::onednn {
namespace {

class PrimitiveKernel : public Kernel {
 public:
  explicit PrimitiveKernel(const Description& description)
      : primitive_(description.implementations),
        inputs_(description.inputs),
        output_(description.output),
        postprocess_(description.postprocess) {}

  absl::Status BindWeights(const Binding& stored, const dnnl::memory::desc& wanted,
                           const Tensor& constant, const PrepareContext& context) {
    if (wanted == stored.memory && !constant) {
      inputs_.push_back(stored);
      return absl::OkStatus();
    }
    weights_ = {stored.argument, stored.input, wanted};
    if (!constant) {
      packer_.emplace(stored.memory, wanted);
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(
        packed_, context.weights.Get(constant, FormatOf(stored.memory, wanted), context.device,
                                     wanted.get_size(), [&](void* target) {
                                       return PackOnce(stored.memory, constant.data(), wanted,
                                                       target, context.device);
                                     }));
    return absl::OkStatus();
  }

  size_t scratch_bytes() const override {
    if (!packer_) return primitive_.scratch_bytes();
    return PackedBytes() + std::max(primitive_.scratch_bytes(), packer_->scratch_bytes());
  }

  bool has_packed(size_t input) const override {
    return packed_ != nullptr && std::cmp_equal(input, weights_.input);
  }

  std::vector<std::span<const std::byte>> packed_weights() const override {
    if (packed_ == nullptr) return {};
    return {{packed_.get(), weights_.memory.get_size()}};
  }

  absl::Status Run(const KernelArgs& args) const override {
    return CatchErrors([&] {
      auto* scratch = static_cast<std::byte*>(args.scratch);
      Arguments arguments = {{DNNL_ARG_DST, Wrap(output_, args.outputs[0])}};
      for (const Binding& binding : inputs_) {
        arguments.emplace(binding.argument, Wrap(binding.memory, args.inputs[binding.input]));
      }
      if (packed_ != nullptr) {
        arguments.emplace(weights_.argument, Wrap(weights_.memory, packed_.get()));
      } else if (packer_) {
        std::byte* const packed = std::exchange(scratch, scratch + PackedBytes());
        packer_->Run(args.inputs[weights_.input], packed, scratch);
        arguments.emplace(weights_.argument, Wrap(weights_.memory, packed));
      }
      primitive_.Run(std::move(arguments), scratch);
      return postprocess_ ? postprocess_(args) : absl::OkStatus();
    });
  }

 private:
  size_t PackedBytes() const { return RoundUp(weights_.memory.get_size(), kAlignment); }

  Primitive primitive_;
  std::vector<Binding> inputs_;
  dnnl::memory::desc output_;
  std::function<absl::Status(const KernelArgs&)> postprocess_;
  Binding weights_{};             // In the implementation's format.
  Buffer packed_;                 // For constant weights.
  std::optional<Packer> packer_;  // For others.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> CreateKernel(const Problem& problem,
                                                     const Description& description,
                                                     const PrepareContext& context) {
  auto kernel = std::make_unique<PrimitiveKernel>(description);
  if (const std::optional<Binding>& stored = description.weights) {
    ABSL_RETURN_IF_ERROR(kernel->BindWeights(*stored, description.implementations.weights_desc(0),
                                             problem.inputs[stored->input].constant, context));
  }
  return kernel;
}

}  // namespace opserve::onednn
