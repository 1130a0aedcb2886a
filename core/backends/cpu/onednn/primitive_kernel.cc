#include "core/backends/cpu/onednn/primitive_kernel.h"

#include <algorithm>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/backends/cpu/onednn/errors.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::onednn {
namespace {

using Arguments = std::unordered_map<int, dnnl::memory>;

dnnl::memory Wrap(const dnnl::memory::desc& memory, const void* data) {
  return {memory, Engine(), const_cast<void*>(data)};
}

// Runs oneDNN's parallel work on the calling thread's team. A primitive always divides its work as
// for MaxThreads, since that is the number for which it was made.
class TeamAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return MaxThreads(); }
  bool get_in_parallel() const override { return in_loop_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& run) override {
    in_loop_ = true;
    const absl::Cleanup leave = [this] { in_loop_ = false; };
    ParallelFor(count, [&](int64_t index) { run(static_cast<int>(index), count); });
  }

 private:
  bool in_loop_ = false;
};

// A primitive with its scratch memory.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), scratch_(description.scratchpad_desc()) {}

  size_t scratch_bytes() const { return scratch_.get_size(); }

  void Run(Arguments arguments, void* scratch) const {
    // On the CPU a stream is only a handle, and execution is synchronous.
    thread_local TeamAdapter team;
    thread_local const dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &team);
    if (scratch_bytes() > 0) arguments.emplace(DNNL_ARG_SCRATCHPAD, Wrap(scratch_, scratch));
    primitive_.execute(stream, arguments);
  }

 private:
  dnnl::primitive primitive_;
  dnnl::memory::desc scratch_;
};

class Packer {
 public:
  Packer(const dnnl::memory::desc& from, const dnnl::memory::desc& to)
      : from_(from),
        to_(to),
        reorder_(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, StrictAttributes())) {}

  size_t scratch_bytes() const { return reorder_.scratch_bytes(); }

  void Run(const void* source, void* target, void* scratch) const {
    reorder_.Run({{DNNL_ARG_FROM, Wrap(from_, source)}, {DNNL_ARG_TO, Wrap(to_, target)}}, scratch);
  }

 private:
  dnnl::memory::desc from_;
  dnnl::memory::desc to_;
  Primitive reorder_;
};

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
    std::string format;
    for (dnnl::memory::desc memory : {stored.memory, wanted}) {
      const std::vector<uint8_t> blob = memory.get_blob();
      format.append(blob.begin(), blob.end());
    }
    const auto pack = [&](void* target) -> absl::Status {
      const Packer packer(stored.memory, wanted);
      ABSL_ASSIGN_OR_RETURN(const Buffer scratch,
                            context.device.Allocate(packer.scratch_bytes(), "packing weights"));
      packer.Run(constant.data(), target, scratch.get());
      return absl::OkStatus();
    };
    ABSL_ASSIGN_OR_RETURN(
        packed_, context.weights.Get(constant, format, context.device, wanted.get_size(), pack));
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
