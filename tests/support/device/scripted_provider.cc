#include "tests/support/device/scripted_provider.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <utility>

#include "tests/support/device/test_device.h"

namespace opserve::testing {
namespace {

class ScriptedProvider : public KernelProvider {
 public:
  ScriptedProvider(Script script, const KernelRegistry& kernels)
      : script_(std::move(script)), kernels_(kernels) {}

  std::string version() const override { return script_.version; }

  bool CanFuse(const Problem& /*problem*/) const override { return script_.fuses; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    const bool takes_layout = problem.fixed_layouts
                                  ? layout == problem.output().layout
                                  : std::ranges::count(script_.layouts, Name(layout)) > 0;
    if (!takes_layout || (problem.math.deterministic && !script_.deterministic)) return {};
    const std::string suffix =
        layout == Layout::kPlain || problem.fixed_layouts || script_.layouts.size() == 1
            ? ""
            : absl::StrCat("(layout=", Name(layout), ")");
    Tactic tactic = TacticInLayout("test/" + script_.name + suffix, problem, layout);
    tactic.compiles = script_.compiles;
    return {tactic};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    if (script_.fault == "prepare") return Internal("a scripted fault in preparing");
    return PrepareReference(
        kernels_, problem, tactic, context,
        [this] { return script_.seconds[queued_++ % script_.seconds.size()]; },
        std::bind_front(&ScriptedProvider::Compute, this));
  }

 private:
  absl::Status Compute(const KernelArgs& args, absl::FunctionRef<absl::Status()> compute) const {
    if (!script_.log.empty()) std::ofstream(script_.log, std::ios::app) << script_.name << "\n";
    while (!script_.gate.empty() && std::filesystem::exists(script_.gate)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    if (script_.sleeps)
      std::this_thread::sleep_for(std::chrono::duration<double>(script_.seconds[0]));
    const std::string fault = runs_++ >= script_.runs_before_fault ? script_.fault : "";
    if (fault == "sticky") static_cast<TestStream&>(args.stream).LoseDevice();
    if (fault == "run" || fault == "sticky") return Internal("a scripted fault in running");
    if (fault == "idle") return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(compute());
    if (fault == "wrong") args.output<float>()[0] += 0.01F;
    return absl::OkStatus();
  }

  Script script_;
  const KernelRegistry& kernels_;
  mutable std::atomic<int> queued_ = 0;
  mutable std::atomic<int> runs_ = 0;
};

// A reference kernel, which reads and writes plain tensors, behind other layouts.
struct LayoutAdapter {
  std::unique_ptr<Kernel> kernel;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;

  absl::Status Run(const KernelArgs& args) const {
    std::vector<std::vector<std::byte>> buffers;
    std::vector<const void*> plain_inputs;
    std::vector<void*> plain_outputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorType& type = inputs[i];
      if (type.layout == Layout::kPlain) {
        plain_inputs.push_back(args.inputs[i]);
        continue;
      }
      void* const plain = buffers.emplace_back(type.bytes()).data();
      ConvertLayout(type.shape, SizeOf(type.dtype), type.layout, args.inputs[i], Layout::kPlain,
                    plain);
      plain_inputs.push_back(plain);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      plain_outputs.push_back(outputs[i].layout == Layout::kPlain
                                  ? args.outputs[i]
                                  : buffers.emplace_back(outputs[i].bytes()).data());
    }
    ABSL_RETURN_IF_ERROR(kernel->Run({plain_inputs, plain_outputs, args.scratch, args.stream}));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorType& type = outputs[i];
      if (type.layout == Layout::kPlain) continue;
      ConvertLayout(type.shape, SizeOf(type.dtype), Layout::kPlain, plain_outputs[i], type.layout,
                    args.outputs[i]);
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PrepareReference(
    const KernelRegistry& kernels, const Problem& problem, const Tactic& tactic,
    const PrepareContext& context, std::function<double()> seconds, ComputeWrapper wrapper) {
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, kernels.Reference(problem));
  const auto adapter = std::make_shared<LayoutAdapter>();
  ABSL_ASSIGN_OR_RETURN(adapter->kernel,
                        reference.provider->Prepare(problem, reference.tactic, context));
  const auto unless_fixed = [&](Layout layout) {
    return problem.fixed_layouts ? Layout::kPlain : layout;
  };
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    adapter->inputs.push_back(problem.input(i).WithLayout(unless_fixed(tactic.inputs[i])));
  }
  for (size_t i = 0; i < problem.outputs.size(); ++i) {
    adapter->outputs.push_back(problem.outputs[i].WithLayout(unless_fixed(tactic.outputs[i])));
  }
  const auto enqueue = [adapter, seconds = std::move(seconds),
                        wrapper = std::move(wrapper)](const KernelArgs& args) {
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    for (const void* input : args.inputs) inputs.push_back(Translate(input));
    for (const void* output : args.outputs) outputs.push_back(Translate(output));
    auto& stream = static_cast<TestStream&>(args.stream);
    stream.Enqueue(
        [adapter, wrapper, inputs, outputs, scratch = Translate(args.scratch),
         &stream](Stream& host) {
          return wrapper({inputs, outputs, scratch, stream},
                         [&] { return adapter->Run({inputs, outputs, scratch, host}); });
        },
        seconds());
    return absl::OkStatus();
  };
  return MakeKernel(enqueue, adapter->kernel->scratch_bytes());
}

std::shared_ptr<KernelProvider> MakeScriptedProvider(Script script, const KernelRegistry& kernels) {
  return std::make_shared<ScriptedProvider>(std::move(script), kernels);
}

}  // namespace opserve::testing
