#ifndef OPSERVE_TESTS_SUPPORT_DEVICE_SCRIPTED_PROVIDER_H_
#define OPSERVE_TESTS_SUPPORT_DEVICE_SCRIPTED_PROVIDER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/kernel/kernel_registry.h"

namespace opserve::testing {

// One tactic of the test device, "test/NAME". It computes as the reference kernel does.
struct Script {
  std::string name;
  std::string version = "1";
  std::vector<double> seconds = {1e-3};  // What its runs report, in turn and then again.
  // "prepare" and "run" fail at those points. "wrong" spoils one element, and "idle" writes none.
  // "sticky" fails in running, and leaves the device lost.
  std::string fault;
  int runs_before_fault = 0;
  std::string gate;                              // While a file of this name exists, runs wait.
  std::string log;                               // Each run appends the name to this file.
  std::vector<std::string> layouts = {"plain"};  // Those of its outputs, by name.
  bool fuses = false;                            // Whether it takes any epilogue.
  bool deterministic = true;
  bool compiles = false;
  bool sleeps = false;  // Its runs really take the first of `seconds`.
};

// Runs the reference kernel of `problem` on a test device, with the operands in the tactic's
// layouts. `wrapper` is called on the device's thread, and computes by calling its argument.
using ComputeWrapper =
    std::function<absl::Status(const KernelArgs&, absl::FunctionRef<absl::Status()>)>;
absl::StatusOr<std::unique_ptr<Kernel>> PrepareReference(
    const KernelRegistry& kernels, const Problem& problem, const Tactic& tactic,
    const PrepareContext& context, std::function<double()> seconds, ComputeWrapper wrapper);

std::shared_ptr<KernelProvider> MakeScriptedProvider(Script script, const KernelRegistry& kernels);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_SUPPORT_DEVICE_SCRIPTED_PROVIDER_H_
