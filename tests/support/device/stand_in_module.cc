// A GPU for machines without one. The CUDA backend's own providers say which tactics a problem has,
// and the test device then computes each as the reference kernel does. With the option "idle" it
// computes nothing, which is enough to see where a large model's steps are placed.

#include <algorithm>
#include <utility>

#include "core/kernel/module.h"
#include "core/ops/reorder.h"
#include "tests/support/device/scripted_provider.h"
#include "tests/support/device/test_device.h"
#include "tests/unit/cuda/stand_ins.h"

namespace opserve::testing {
namespace {

class StandInProvider : public KernelProvider {
 public:
  StandInProvider(std::shared_ptr<const KernelRegistry> real, Backend backend,
                  const KernelRegistry& references, bool idle)
      : real_(std::move(real)), backend_(backend), references_(references), idle_(idle) {}

  std::string version() const override { return "1"; }

  bool CanFuse(const Problem& problem) const override {
    return real_->CanFuse(problem, {&backend_, 1});
  }

  // It is registered under one layout, and answers for all.
  std::vector<Tactic> ListTactics(const Problem& problem, Layout /*layout*/) const override {
    std::vector<Tactic> tactics;
    for (Candidate& candidate : real_->List(problem, {&backend_, 1})) {
      // An engine that computes nothing would fail its check.
      if (idle_) candidate.tactic.engine.clear();
      tactics.push_back(std::move(candidate.tactic));
    }
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    if (idle_) return MakeKernel([](const KernelArgs&) { return absl::OkStatus(); });
    return PrepareReference(
        references_, problem, tactic, context, [] { return 1e-2; },
        [](const KernelArgs&, absl::FunctionRef<absl::Status()> compute) { return compute(); });
  }

 private:
  std::shared_ptr<const KernelRegistry> real_;
  Backend backend_;
  const KernelRegistry& references_;
  bool idle_;
};

// With no epilogue to fuse, CanFuse says whether there is a provider at all.
bool IsRegistered(const KernelRegistry& registry, const std::string& op, Backend backend,
                  DType dtype) {
  const OpSchema schema(op);
  return registry.CanFuse({.schema = &schema, .outputs = {{dtype}}}, {&backend, 1});
}

absl::Status Load(Platform& platform, const std::string& options) {
  const auto real = std::make_shared<KernelRegistry>();
  RegisterGpuProvidersWithoutGpu(*real);
  DeviceInfo info{.kind = "gpu",
                  .description = "a stand-in that runs on the host",
                  .fingerprint = "stand-in",
                  .backends = {Backend::kGpuDnn, Backend::kGpu},
                  .memory_bytes = size_t{8} << 30,
                  .bytes_per_second = 2e12,
                  .reduces_precision = true};
  Strings ops = {ReorderSchema().name(), std::string(kAnyPointwiseOp)};
  for (const auto& [name, schema] : platform.ops().schemas()) ops.push_back(name);
  for (const Backend backend : info.backends) {
    const auto provider =
        std::make_shared<StandInProvider>(real, backend, platform.kernels(), options == "idle");
    for (const std::string& op : ops) {
      for (const DType dtype : kAllDTypes) {
        if (!IsRegistered(*real, op, backend, dtype)) continue;
        platform.kernels().Add(op, {backend, Layout::kPlain, dtype}, provider);
      }
    }
  }
  return platform.AddDevice(MakeTestDevice(std::move(info), {}, platform.host()));
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
