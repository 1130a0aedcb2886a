// A module that adds the op moving_average, with a reference kernel and two competing tactics.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/backends/reference/provider.h"
#include "core/graph/op_schema.h"
#include "core/kernel/module.h"
#include "core/ops/rule_helpers.h"

namespace example {
namespace {

using opserve::KernelArgs;
using opserve::Problem;
using opserve::Tactic;

// Kernels check nothing, so the shape rule refuses whatever they cannot take.
absl::Status Infer(opserve::OpContext& op) {
  ABSL_RETURN_IF_ERROR(opserve::ExpectRank(op, "X", 2));
  opserve::SymbolicType type = op.Type("X");
  const int64_t window = op.attrs().Int("window");
  if (type.shape[1] < window) {
    return opserve::InvalidArgument("attribute 'window' is ", window, ", but the rows of X have ",
                                    type.shape[1], " elements");
  }
  type.shape[1] = type.shape[1] - window + 1;
  op.AddOutput(type);
  return absl::OkStatus();
}

struct Sizes {
  explicit Sizes(const Problem& problem)
      : rows(problem.output().shape[0]),
        results(problem.output().shape[1]),
        window(problem.attrs.Int("window")),
        length(results + window - 1) {}

  int64_t rows, results, window, length;
};

// The server checks each tactic against this before the tactic may win.
absl::Status Reference(const Problem& problem, const KernelArgs& args) {
  const Sizes sizes(problem);
  const opserve::reference::Reader x(problem, args);
  const opserve::reference::Writer out(problem, args);
  for (int64_t row = 0; row < sizes.rows; ++row) {
    for (int64_t i = 0; i < sizes.results; ++i) {
      double sum = 0;
      for (int64_t k = 0; k < sizes.window; ++k) sum += x.Float(row * sizes.length + i + k);
      out.SetFloat(row * sizes.results + i, sum / static_cast<double>(sizes.window));
    }
  }
  return absl::OkStatus();
}

void ByWindow(const Sizes& sizes, const float* x, float* out) {
  for (int64_t i = 0; i < sizes.results; ++i) {
    float sum = 0;
    for (int64_t k = 0; k < sizes.window; ++k) sum += x[i + k];
    out[i] = sum / static_cast<float>(sizes.window);
  }
}

void ByOffset(const Sizes& sizes, const float* x, float* out) {
  for (int64_t i = 0; i < sizes.results; ++i) out[i] = 0;
  for (int64_t k = 0; k < sizes.window; ++k) {
    for (int64_t i = 0; i < sizes.results; ++i) out[i] += x[i + k];
  }
  for (int64_t i = 0; i < sizes.results; ++i) out[i] /= static_cast<float>(sizes.window);
}

class Provider : public opserve::KernelProvider {
 public:
  // Raise it when a kernel changes, so that stored timings are measured again.
  std::string version() const override { return "1"; }

  std::vector<Tactic> ListTactics(const Problem& problem, opserve::Layout layout) const override {
    return {opserve::TacticInLayout("example/by_window", problem, layout),
            opserve::TacticInLayout("example/by_offset", problem, layout)};
  }

  absl::StatusOr<std::unique_ptr<opserve::Kernel>> Prepare(
      const Problem& problem, const Tactic& tactic,
      const opserve::PrepareContext& /*context*/) const override {
    const auto average = tactic.id == "example/by_window" ? ByWindow : ByOffset;
    return opserve::MakeKernel([average, sizes = Sizes(problem)](const KernelArgs& args) {
      for (int64_t row = 0; row < sizes.rows; ++row) {
        average(sizes, args.input<float>() + row * sizes.length,
                args.output<float>() + row * sizes.results);
      }
      return absl::OkStatus();
    });
  }
};

absl::Status Load(opserve::Platform& platform, const std::string& /*options*/) {
  ABSL_RETURN_IF_ERROR(platform.ops().Add(
      opserve::OpSchema("moving_average")
          .Doc("The mean of each run of `window` neighbours in a row.")
          .Input("X", "A matrix.")
          .Output("Out", "Has `window` - 1 columns fewer than X.")
          .Attr(opserve::IntAttr("window", "The number of neighbours.").GreaterThan(0))
          .Tunable("moving_average")
          .Infer(Infer)));
  opserve::reference::Register(platform.kernels(), "moving_average", opserve::kFloatDTypes,
                               Reference);
  platform.kernels().Add(
      "moving_average", {opserve::Backend::kCpu, opserve::Layout::kPlain, opserve::DType::kFloat32},
      std::make_shared<Provider>());
  return absl::OkStatus();
}

}  // namespace
}  // namespace example

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       example::Load};
