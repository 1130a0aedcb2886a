#include "core/backends/reference/provider.h"

#include <memory>
#include <utility>

namespace opserve::reference {
namespace {

class Provider : public KernelProvider {
 public:
  Provider(Function function, ScratchBytes scratch_bytes)
      : function_(function), scratch_bytes_(scratch_bytes) {}

  std::string version() const override { return "1"; }
  bool is_reference() const override { return true; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    return {TacticInLayout("reference/" + problem.schema->name(), problem, layout)};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(
      const Problem& problem, const Tactic& /*tactic*/,
      const PrepareContext& /*context*/) const override {
    Problem kept = problem;
    for (Operand& input : kept.inputs) input.constant = Tensor();
    return MakeKernel(
        [function = function_, kept = std::move(kept)](const KernelArgs& args) -> absl::Status {
          ABSL_RETURN_IF_ERROR(function(kept, args));
          if (kept.pointwise || kept.epilogue.empty()) return absl::OkStatus();
          return ApplyEpilogue(kept, args);
        },
        scratch_bytes_ == nullptr ? 0 : scratch_bytes_(problem));
  }

 private:
  Function function_;
  ScratchBytes scratch_bytes_;
};

}  // namespace

void Register(KernelRegistry& registry, std::string_view op, std::span<const DType> dtypes,
              Function function, ScratchBytes scratch_bytes) {
  const auto provider = std::make_shared<Provider>(function, scratch_bytes);
  for (const DType dtype : dtypes)
    registry.Add(op, {Backend::kCpu, Layout::kPlain, dtype}, provider);
}

}  // namespace opserve::reference
