// A backend module of CPU kernels for relu that misuse memory, for --check-memory to catch. A test
// pins the one that it wants.

#include "core/kernel/module.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

namespace opserve::testing {
namespace {

struct Operands {
  const float* in;
  float* out;
  float* scratch;  // Of one element.
  int64_t count;
};

void Relu(const float* in, float* out, int64_t count) {
  std::transform(in, in + count, out, [](float x) { return std::max(x, 0.0F); });
}

struct Fault {
  const char* tactic;
  void (*run)(Operands);
};

constexpr std::array<Fault, 9> kFaults = {{
    {"planted/none", [](Operands x) { Relu(x.in, x.out, x.count); }},
    {"planted/overrun",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       x.out[x.count] = 0;
     }},
    {"planted/underrun",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       x.out[-1] = 0;
     }},
    {"planted/scratch_overrun",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       x.scratch[1] = 0;
     }},
    {"planted/changed_input",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       const_cast<float*>(x.in)[0] += 1;
     }},
    {"planted/unwritten_output", [](Operands x) { Relu(x.in, x.out, x.count - 1); }},
    // The maximum drops a NaN, so comparing one run's answer would not show these two.
    {"planted/unwritten_scratch",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       x.out[0] = std::max(x.out[0], x.scratch[0]);
     }},
    {"planted/read_past_input",
     [](Operands x) {
       Relu(x.in, x.out, x.count);
       x.out[0] = std::max(x.out[0], x.in[x.count]);
     }},
    {"planted/copied_guard", [](Operands x) { std::copy_n(x.in, x.count + 4, x.out); }},
}};

class PlantedProvider : public KernelProvider {
 public:
  std::string version() const override { return "1"; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    for (const Fault& fault : kFaults) {
      tactics.push_back(TacticInLayout(fault.tactic, problem, layout));
    }
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(
      const Problem& problem, const Tactic& tactic,
      const PrepareContext& /*context*/) const override {
    const Fault fault = *std::ranges::find(kFaults, tactic.id, &Fault::tactic);
    const auto run = [fault, count = problem.output().elements()](const KernelArgs& args) {
      fault.run(
          {args.input<float>(), args.output<float>(), static_cast<float*>(args.scratch), count});
      return absl::OkStatus();
    };
    return MakeKernel(run, sizeof(float));
  }
};

absl::Status Load(Platform& platform, const std::string& /*options*/) {
  platform.kernels().Add("relu", {Backend::kCpu, Layout::kPlain, DType::kFloat32},
                         std::make_shared<PlantedProvider>());
  return absl::OkStatus();
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
