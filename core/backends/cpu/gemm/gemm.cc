#include "core/backends/cpu/gemm/gemm.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/backends/cpu/gemm/output_stage.h"
#include "core/backends/cpu/gemm/variant.h"

namespace opserve::gemm {
namespace {

using Lister = void (*)(const Problem&, int, Variants&);

bool HasConstantQuantization(const Problem& problem) {
  const bool blockwise = problem.Find("ZeroPoint") >= 0;
  return (problem.Find("YZeroPoint") < 0 && !blockwise) ||
         (problem.inputs[3].constant && (!blockwise || problem.inputs[2].constant));
}

// Rounding the rows of a smaller product costs more than it saves.
bool IsWorthRounding(const Problem& problem) {
  constexpr int64_t kMinSide = 16;
  if (problem.input(1).dtype != DType::kFloat32 || problem.output().rank() == 0) return false;
  const Shape& output = problem.output().shape;
  const int64_t columns = problem.Find("Filter") >= 0 ? output[1] : output.back();
  return columns >= kMinSide && problem.input(1).elements() >= kMinSide * columns;
}

bool CanApproximate(Lister add, Approximation approximation) {
  const bool large = approximation == Approximation::kInt16LargeTiles;
  if (add == AddWinogradVariants) return large || approximation == Approximation::kInt16;
  return !large && (add == AddMatmulVariants || add == AddDenseConvVariants);
}

// Measuring a large problem takes long, so each algorithm enters only its most promising variants.
void DropUnlikelyVariants(Variants& sorted) {
  constexpr double kLargeCycles = 1.5e7;
  if (sorted.empty() || sorted.front().cycles < kLargeCycles) return;
  std::map<std::pair<std::string, bool>, int> seen;
  Variants kept;
  for (Variant& variant : sorted) {
    const int room = variant.cycles < 1.3 * sorted.front().cycles ? 3 : 1;
    if (++seen[{variant.id.substr(0, variant.id.find('(')), variant.plain_input}] <= room) {
      kept.push_back(std::move(variant));
    }
  }
  sorted = std::move(kept);
}

class Provider : public KernelProvider {
 public:
  Provider(std::vector<Lister> listers, int threads)
      : listers_(std::move(listers)), threads_(threads) {}

  // Raise it with any change to the speed of a kernel in this folder.
  std::string version() const override { return "4"; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    for (const Variant& variant : VariantsOf(problem)) {
      tactics.push_back(TacticInLayout(IdOf(problem, variant), problem, layout));
      if (variant.plain_input) tactics.back().inputs[0] = Layout::kPlain;
      tactics.back().mixed_rows = variant.mixed_rows;
    }
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    for (const Variant& variant : VariantsOf(problem)) {
      if (IdOf(problem, variant) == tactic.id) return variant.prepare(context);
    }
    return NotFound("there is no tactic ", tactic.id);
  }

  bool CanFuse(const Problem& problem) const override { return !VariantsOf(problem).empty(); }

 private:
  static std::string IdOf(const Problem& problem, const Variant& variant) {
    return absl::StrCat("simd/", Name(problem.math.approximation),
                        problem.math.approximates() ? "_" : "", variant.id);
  }

  Variants VariantsOf(const Problem& problem) const {
    Variants variants;
    if (!OutputStage::Supports(problem) || !HasConstantQuantization(problem)) return variants;
    for (const Lister add : listers_) {
      if (problem.math.approximates() &&
          !(CanApproximate(add, problem.math.approximation) && IsWorthRounding(problem))) {
        continue;
      }
      if (problem.inputs[1].constant || add == AddBatchedMatmulVariants)
        add(problem, threads_, variants);
    }
    std::ranges::stable_sort(variants, {}, &Variant::cycles);
    DropUnlikelyVariants(variants);
    return variants;
  }

  std::vector<Lister> listers_;
  int threads_;
};

}  // namespace

void RegisterKernels(KernelRegistry& registry, int threads) {
  const auto add = [&](std::string_view op, Layout layout, std::vector<Lister> listers,
                       DType dtype = DType::kFloat32) {
    registry.Add(op, {Backend::kCpu, layout, dtype},
                 std::make_shared<Provider>(std::move(listers), threads));
    registry.Prefer(op, {Backend::kCpu});
  };
  add("conv2d", Layout::kChannelsLast,
      {AddDenseConvVariants, AddWinogradVariants, AddDepthwiseVariants});
  add("conv2d_transpose", Layout::kChannelsLast,
      {AddConvTransposeVariants, AddOverlappingTransposeVariants});
  add("conv_block", Layout::kChannelsLast, {AddConvBlockVariants});
  add("matmul_v2", Layout::kPlain,
      {AddMatmulVariants, AddStrassenVariants, AddBatchedMatmulVariants});
  add("narrow_matmul", Layout::kPlain, {AddMatmulVariants});
  add("blockwise_matmul", Layout::kPlain, {AddBlockwiseVariants});
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    add("quantized_matmul", Layout::kPlain, {AddQuantizedGemmVariants}, dtype);
    add("quantized_conv2d", Layout::kChannelsLast,
        {AddQuantizedGemmVariants, AddQuantizedDepthwiseVariants}, dtype);
  }
}

}  // namespace opserve::gemm
