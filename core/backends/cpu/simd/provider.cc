#include "core/backends/cpu/simd/provider.h"

namespace opserve::simd {
namespace {

class Provider : public KernelProvider {
 public:
  explicit Provider(const KernelSpec& spec) : spec_(spec) {}

  std::string version() const override { return absl::StrCat(spec_.revision); }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    if (!spec_.supports(problem, layout)) return {};
    return {TacticInLayout(absl::StrCat("simd/", spec_.name, "(layout=", Name(layout), ")"),
                           problem, layout)};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(
      const Problem& problem, const Tactic& tactic,
      const PrepareContext& /*context*/) const override {
    return spec_.prepare(problem, tactic.outputs.front());
  }

  bool CanFuse(const Problem& problem) const override {
    return spec_.fuses && spec_.supports(problem, Layout::kPlain);
  }

 private:
  KernelSpec spec_;
};

}  // namespace

void Register(KernelRegistry& registry, std::string_view op, std::span<const DType> dtypes,
              const KernelSpec& spec) {
  const auto provider = std::make_shared<Provider>(spec);
  for (const DType dtype : dtypes) registry.Add(op, {Backend::kCpu, kAnyLayout, dtype}, provider);
}

}  // namespace opserve::simd
