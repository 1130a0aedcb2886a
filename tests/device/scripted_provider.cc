#include "tests/device/scripted_provider.h"

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <utility>

#include "tests/device/test_device.h"

namespace opserve::testing {
namespace {

class ScriptedProvider : public KernelProvider {
 public:
  ScriptedProvider(Script script, const KernelRegistry& kernels)
      : script_(std::move(script)), kernels_(kernels) {}

  std::string version() const override { return script_.version; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    return {TacticInLayout("test/" + script_.name, problem, layout)};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& /*tactic*/,
                                                  const PrepareContext& context) const override {
    if (script_.fault == "prepare") return Internal("a scripted fault in preparing");
    ABSL_ASSIGN_OR_RETURN(const Candidate reference, kernels_.Reference(problem));
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> kernel,
                          reference.provider->Prepare(problem, reference.tactic, context));
    return MakeKernel([this, kernel](const KernelArgs& args) { return Enqueue(*kernel, args); },
                      kernel->scratch_bytes());
  }

 private:
  absl::Status Enqueue(const Kernel& kernel, const KernelArgs& args) const {
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    for (const void* input : args.inputs) inputs.push_back(Translate(input));
    for (const void* output : args.outputs) outputs.push_back(Translate(output));
    const int run = runs_++;
    static_cast<TestStream&>(args.stream)
        .Enqueue(
            [=, this, &kernel, scratch = Translate(args.scratch)](Stream& host) {
              return Compute(kernel, {inputs, outputs, scratch, host}, run);
            },
            script_.seconds[run % script_.seconds.size()]);
    return absl::OkStatus();
  }

  absl::Status Compute(const Kernel& kernel, const KernelArgs& args, int run) const {
    if (!script_.log.empty()) std::ofstream(script_.log, std::ios::app) << script_.name << "\n";
    while (!script_.gate.empty() && std::filesystem::exists(script_.gate)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    const std::string fault = run >= script_.runs_before_fault ? script_.fault : "";
    if (fault == "run") return Internal("a scripted fault in running");
    if (fault == "idle") return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(kernel.Run(args));
    if (fault == "wrong") args.output<float>()[0] += 0.01F;
    return absl::OkStatus();
  }

  Script script_;
  const KernelRegistry& kernels_;
  mutable std::atomic<int> runs_ = 0;
};

}  // namespace

std::shared_ptr<KernelProvider> MakeScriptedProvider(Script script, const KernelRegistry& kernels) {
  return std::make_shared<ScriptedProvider>(std::move(script), kernels);
}

}  // namespace opserve::testing
