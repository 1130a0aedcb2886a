#include "core/kernel/kernel.h"

#include <utility>

namespace opserve {
namespace {

class FunctionKernel : public Kernel {
 public:
  FunctionKernel(std::function<absl::Status(const KernelArgs&)> run, size_t scratch_bytes)
      : run_(std::move(run)), scratch_bytes_(scratch_bytes) {}

  absl::Status Run(const KernelArgs& args) const override { return run_(args); }
  size_t scratch_bytes() const override { return scratch_bytes_; }

 private:
  std::function<absl::Status(const KernelArgs&)> run_;
  size_t scratch_bytes_;
};

}  // namespace

Tactic TacticInLayout(std::string id, const Problem& problem, Layout layout) {
  const auto layout_of = [&](const TensorType& type) {
    if (problem.fixed_layouts) return type.layout;
    return Fits(layout, type.shape) ? layout : Layout::kPlain;
  };
  Tactic tactic{.id = std::move(id)};
  for (const Operand& input : problem.inputs) tactic.inputs.push_back(layout_of(input.type));
  for (const TensorType& output : problem.outputs) tactic.outputs.push_back(layout_of(output));
  return tactic;
}

std::unique_ptr<Kernel> MakeKernel(std::function<absl::Status(const KernelArgs&)> run,
                                   size_t scratch_bytes) {
  return std::make_unique<FunctionKernel>(std::move(run), scratch_bytes);
}

}  // namespace opserve
