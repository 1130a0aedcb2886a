#include "core/backends/cpu/onednn/provider.h"

#include <algorithm>
#include <limits>
#include <memory>

#include "absl/strings/match.h"
#include "core/backends/cpu/onednn/errors.h"
#include "core/backends/cpu/onednn/primitive_kernel.h"

namespace opserve::onednn {
namespace {

// The version of our own code in these kernels. Raise it when their speed changes.
constexpr int kRevision = 1;

// Some of oneDNN's generated kernels keep byte offsets in 32 bits.
bool WithinLimits(const TensorType& type) {
  return type.dtype == DType::kFloat32 && type.rank() <= DNNL_MAX_NDIMS &&
         type.bytes() <= std::numeric_limits<int32_t>::max();
}

bool IsLarge(const Problem& problem) {
  constexpr double kMinProducts = 5e8;
  const ProblemCount& products = problem.schema->products_per_output();
  return products &&
         products(problem) * static_cast<double>(problem.output().elements()) >= kMinProducts;
}

// Returns false after the last implementation.
bool Advance(dnnl_primitive_desc_t position) {
  const dnnl_status_t status = dnnl_primitive_desc_next_impl(position);
  ThrowIfOutOfMemory(status);
  return status == dnnl_success;
}

class Provider : public KernelProvider {
 public:
  explicit Provider(const PrimitiveSpec& spec) : spec_(spec) {}

  std::string version() const override { return Version(); }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    ForEachImplementation(problem, layout, [&](const Description& description) {
      // Names are not unique, and Prepare takes the first of each.
      if (std::ranges::count(tactics, description.tactic.id, &Tactic::id) == 0) {
        tactics.push_back(description.tactic);
      }
      // Only the default is of use for an op that is never measured. The later ones are for older
      // CPUs, and would take long to measure on a large problem.
      return problem.schema->tunable() && !IsLarge(problem);
    });
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    absl::StatusOr<std::unique_ptr<Kernel>> kernel = NotFound("oneDNN has no tactic ", tactic.id);
    ForEachImplementation(problem, tactic.outputs[0], [&](const Description& description) {
      if (description.tactic.id != tactic.id) return true;
      kernel = CatchErrors([&] { return CreateKernel(problem, description, context); });
      return false;
    });
    return kernel;
  }

  bool CanFuse(const Problem& problem) const override {
    return spec_.can_fuse != nullptr && spec_.can_fuse(problem);
  }

 private:
  std::vector<Description> Describe(const Problem& problem, Layout layout) const {
    if (problem.math.approximates() ||
        !std::ranges::all_of(problem.inputs, WithinLimits, &Operand::type) ||
        !WithinLimits(problem.output())) {
      return {};
    }
    try {
      return spec_.describe(problem, layout);
    } catch (const dnnl::error& error) {
      ThrowIfOutOfMemory(error.status);
      return {};  // oneDNN refuses the problem, which leaves it to another kernel.
    }
  }

  // Stops when `visit` returns false.
  void ForEachImplementation(const Problem& problem, Layout layout,
                             absl::FunctionRef<bool(const Description&)> visit) const {
    for (Description& description : Describe(problem, layout)) {
      Tactic& tactic = description.tactic;
      dnnl_primitive_desc_t position = description.implementations.get(/*allow_empty=*/true);
      for (bool more = position != nullptr; more; more = Advance(position)) {
        const std::string_view name = description.implementations.impl_info_str();
        if (absl::StrContains(name, "ref")) continue;
        tactic.id = absl::StrCat("onednn/", spec_.family, "(impl=", name,
                                 ",src=", Name(tactic.inputs[0]), ",dst=", Name(layout), ")");
        // A convolution through im2col and GEMM.
        tactic.handicap = absl::StrContains(name, "gemm:") ? 3 : 1;
        if (!visit(description)) return;
      }
    }
  }

  PrimitiveSpec spec_;
};

}  // namespace

std::string Version() {
  const dnnl::version_t& version = *dnnl::version();
  return absl::StrCat(version.major, ".", version.minor, ".", version.patch, "+", kRevision);
}

void Register(KernelRegistry& registry, std::string_view op, const PrimitiveSpec& spec) {
  registry.Add(op, {Backend::kOneDnn, kAnyLayout, DType::kFloat32},
               std::make_shared<Provider>(spec));
}

}  // namespace opserve::onednn
