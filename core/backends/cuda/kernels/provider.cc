#include "core/backends/cuda/kernels/provider.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/backends/cuda/kernels/portable.h"
#include "core/backends/cuda/launch_stream.h"

namespace opserve::cuda {
namespace {

class Provider : public KernelProvider {
 public:
  explicit Provider(const KernelSpec& spec) : spec_(spec) {}

  std::string version() const override { return absl::StrCat(spec_.revision); }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    if (HasWideUnsigned(problem)) return tactics;
    for (const Layout own : {Layout::kPlain, Layout::kChannelsLast}) {
      const Layout output = spec_.plain_output ? Layout::kPlain : own;
      if (output != layout || !Fits(own, problem.input().shape)) continue;
      if (!AllowsLayout(problem, own, output) || !spec_.supports(problem, own)) continue;
      tactics.push_back(TacticInLayout(
          absl::StrCat("cuda/", spec_.name, "(layout=", Name(own), ")"), problem, output));
      if (spec_.plain_output) tactics.back().inputs.front() = own;
    }
    return tactics;
  }

  KernelOr Prepare(const Problem& problem, const Tactic& tactic,
                   const PrepareContext& context) const override {
    return spec_.prepare(problem, tactic.inputs.front(), context);
  }

  bool CanFuse(const Problem& problem) const override {
    return spec_.fuses && spec_.supports(problem, Layout::kPlain);
  }

 private:
  // No kernel has code for those dtypes, so such a problem runs on the host.
  static bool HasWideUnsigned(const Problem& problem) {
    return std::ranges::any_of(problem.inputs,
                               [](const Operand& in) { return IsWideUnsigned(in.type.dtype); }) ||
           std::ranges::any_of(problem.outputs, IsWideUnsigned, &TensorType::dtype);
  }

  // A reorder has layouts of its own, and is listed once.
  static bool AllowsLayout(const Problem& problem, Layout input, Layout output) {
    if (!problem.fixed_layouts) return true;
    if (problem.schema->name() == "reorder") return problem.output().layout == output;
    return problem.output().layout == output &&
           std::ranges::all_of(problem.inputs,
                               [input](const Operand& in) { return in.type.layout == input; });
  }

  KernelSpec spec_;
};

bool IsAligned(const void* address) { return std::bit_cast<uintptr_t>(address) % kPackBytes == 0; }

}  // namespace

int PackWidthOf(DType dtype) { return PackWidth(static_cast<int>(SizeOf(dtype))); }

void Add(KernelList& list, std::string_view op, std::span<const DType> dtypes,
         const KernelSpec& spec) {
  list.push_back({op, dtypes, std::make_shared<Provider>(spec)});
}

bool InAnyLayout(const Problem& /*problem*/, Layout /*layout*/) { return true; }

bool InPlainLayout(const Problem& /*problem*/, Layout layout) { return layout == Layout::kPlain; }

std::unique_ptr<Kernel> MakeLauncher(std::function<void(const KernelArgs&, const Launch&)> launch,
                                     size_t scratch_bytes) {
  return MakeKernel(
      [launch = std::move(launch)](const KernelArgs& args) {
        // On the device this would be an error that ends the process.
        if (!std::ranges::all_of(args.inputs, IsAligned) ||
            !std::ranges::all_of(args.outputs, IsAligned)) {
          return Internal("an operand is not aligned to ", kPackBytes, " bytes");
        }
        launch(args, LaunchOf(args));
        return CheckLaunches();
      },
      scratch_bytes);
}

KernelList ListCudaKernels() {
  KernelList list;
  for (const auto add :
       {AddAttentionKernels, AddCopyKernels, AddImageKernels, AddLogicKernels, AddLookupKernels,
        AddNormalizationKernels, AddPointwiseKernels, AddReductionKernels}) {
    add(list);
  }
  return list;
}

void RegisterCudaKernels(KernelRegistry& registry) {
  for (const auto& [op, dtypes, provider] : ListCudaKernels()) {
    for (const DType dtype : dtypes) registry.Add(op, {Backend::kGpu, kAnyLayout, dtype}, provider);
  }
}

}  // namespace opserve::cuda
