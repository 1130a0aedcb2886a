#include "core/backends/cuda/providers/attention.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/backends/cuda/providers/gemm_plan.h"
#include "core/ops/attention.h"

namespace opserve::cuda {
namespace {

using Source = AttentionParams::Source;

// cuDNN reads 16 bytes at a time.
constexpr int64_t kVector = 8;

// As [batch, heads, positions, depth].
Shape StridesOf(const Source& source) { return {source.batch, source.head, source.row, 1}; }

Shape OutputStrides(const AttentionParams& params) {
  const int64_t row = params.heads * params.value_depth;
  return {params.queries * row, params.value_depth, row, 1};
}

bool SuitsCudnn(const Problem& problem, const AttentionParams& params) {
  const auto aligned = [](const Source& source) {
    return (source.offset | source.batch | source.row | source.head) % kVector == 0;
  };
  if (params.mask >= 0 &&
      (problem.input(params.mask).shape[3] != params.keys || params.keys % kVector != 0)) {
    return false;
  }
  return problem.dtype() != DType::kFloat32 && params.keep < 0 && !params.hides_keys() &&
         params.keys > 1 && (params.depth | params.value_depth) % kVector == 0 &&
         aligned(params.q) && aligned(params.k) && aligned(params.v);
}

DnnAttention Describe(const Problem& problem, const AttentionParams& params) {
  const auto tensor = [&](int64_t positions, int64_t depth, Shape strides, int64_t group = 1) {
    return DnnTensor{{params.batch, params.heads / group, positions, depth}, std::move(strides)};
  };
  DnnAttention attention{
      .dtype = problem.dtype(),
      .math = problem.math,
      .q = tensor(params.queries, params.depth, StridesOf(params.q)),
      .k = tensor(params.keys, params.depth, StridesOf(params.k), params.group),
      .v = tensor(params.keys, params.value_depth, StridesOf(params.v), params.group),
      .out = tensor(params.queries, params.value_depth, OutputStrides(params)),
      .scale = static_cast<float>(params.scale)};
  if (params.mask >= 0) {
    const Shape& shape = problem.input(params.mask).shape;
    DnnTensor mask{shape, RowMajorStrides(shape)};
    // cuDNN broadcasts over samples and heads, but wants a row for each query.
    if (std::exchange(mask.dims[2], params.queries) != params.queries) mask.strides[2] = 0;
    attention.mask = std::move(mask);
  }
  return attention;
}

// Null unless the problem wants zeros for a row whose softmax is NaN.
std::shared_ptr<const Kernel> NanGuard(const AttentionParams& params, const TensorType& type,
                                       const Libraries& libraries,
                                       const NanClearing::Values& values = {}) {
  if (!params.zero_nan_rows) return nullptr;
  NanClearing clearing{4, 0x7F800000, type.elements()};
  if (type.dtype == DType::kFloat16) clearing = {2, 0x7C00, type.elements()};
  if (type.dtype == DType::kBFloat16) clearing = {2, 0x7F80, type.elements()};
  clearing.values = values;
  return libraries.ClearNans(clearing);
}

struct Composition {
  TensorType scores;
  GemmPlan qk_plan;
  GemmPlan pv_plan;
  Epilogue masking;
};

std::optional<Composition> Compose(const Problem& problem, const AttentionParams& params) {
  if (params.keep >= 0) return std::nullopt;  // No pointwise step can replace a NaN score.
  if (params.group > 1 || params.hides_keys()) return std::nullopt;
  const TensorType scores{problem.dtype(),
                          {params.batch, params.heads, params.queries, params.keys}};
  const auto plan = [&](int64_t n, int64_t k, BatchedMatmul::Matrix left,
                        BatchedMatmul::Matrix right, Shape out) {
    return PlanGemm({problem.dtype(),
                     problem.math,
                     {params.batch, params.heads},
                     params.queries,
                     n,
                     k,
                     std::move(left),
                     std::move(right),
                     {.strides = std::move(out)}});
  };
  const Shape packed = RowMajorStrides(scores.shape);
  std::optional<GemmPlan> qk_plan =
      plan(params.keys, params.depth, {params.q.offset, StridesOf(params.q)},
           {params.k.offset, {params.k.batch, params.k.head, 1, params.k.row}, true}, packed);
  std::optional<GemmPlan> pv_plan =
      plan(params.value_depth, params.keys, {0, packed}, {params.v.offset, StridesOf(params.v)},
           OutputStrides(params));
  if (!qk_plan || !pv_plan) return std::nullopt;
  qk_plan->gemm.alpha = static_cast<float>(params.scale);
  Epilogue masking;
  if (params.mask >= 0) masking.push_back({.kind = Pointwise::Kind::kAdd, .operand = params.mask});
  return Composition{scores, *std::move(qk_plan), *std::move(pv_plan), std::move(masking)};
}

std::string WithPrefix(const std::string& prefix, const std::string& settings) {
  return prefix + absl::StrReplaceAll(settings, {{",", "," + prefix}});
}

}  // namespace

std::vector<LibraryTactic> ListFusedAttention(const Problem& problem, Layout layout,
                                              const TacticResources& resources) {
  const AttentionParams params(problem);
  if (layout != Layout::kPlain || !SuitsCudnn(problem, params)) return {};
  std::vector<Address> inputs;
  for (const Source& source : {params.q, params.k, params.v}) {
    inputs.push_back(Address::Input(source.input).Plus(source.offset * SizeOf(problem.dtype())));
  }
  if (params.mask >= 0) inputs.push_back(Address::Input(params.mask));
  // cuDNN does not document its result for a row that is entirely masked.
  const std::shared_ptr<const Kernel> guard =
      NanGuard(params, problem.output(), *resources.libraries,
               {params.keys, params.queries, params.heads, params.value_depth, params.v.batch,
                params.v.row, params.v.head, params.group});
  std::vector<LibraryTactic> tactics;
  for (Algorithm& algorithm : resources.libraries->Algorithms(Describe(problem, params), 3)) {
    tactics.push_back(
        {TacticOf(algorithm, "cudnn/attention", "",
                  absl::StrCat(params.mask >= 0 ? "+mask" : "", params.group > 1 ? "+groups" : ""),
                  problem, layout),
         [inputs, guard, build = std::move(algorithm.build)](const Problem&, const PrepareContext&,
                                                             Sequence& sequence) -> absl::Status {
           ABSL_ASSIGN_OR_RETURN(auto kernel, build());
           sequence.Add(std::move(kernel), inputs, Address::Output());
           if (guard != nullptr) sequence.Add(guard, {inputs[2]}, Address::Output());
           return absl::OkStatus();
         }});
  }
  return tactics;
}

std::vector<LibraryTactic> ListComposedAttention(const Problem& problem, Layout layout,
                                                 const TacticResources& resources) {
  // Half precision is too coarse to store scores in.
  if (layout != Layout::kPlain || problem.dtype() != DType::kFloat32) return {};
  const AttentionParams params(problem);
  const std::optional<Composition> composed = Compose(problem, params);
  if (!composed || !resources.native.HasSoftmax(composed->scores) ||
      !resources.native.HasSteps(problem, composed->masking, composed->scores)) {
    return {};
  }
  const std::vector<Algorithm> qk_algorithms =
      resources.libraries->Algorithms(composed->qk_plan.gemm, 2);
  const std::vector<Algorithm> pv_algorithms =
      resources.libraries->Algorithms(composed->pv_plan.gemm, 2);
  const std::shared_ptr<const Kernel> guard =
      NanGuard(params, composed->scores, *resources.libraries);
  std::vector<LibraryTactic> tactics;
  for (const Algorithm& qk : qk_algorithms) {
    for (const Algorithm& pv : pv_algorithms) {
      std::string id = absl::StrCat("cublaslt/attention(", WithPrefix("qk_", qk.settings), ",",
                                    WithPrefix("pv_", pv.settings), ")");
      const auto prepare = [params, qk, pv, guard, parts = *composed, &native = resources.native](
                               const Problem& actual, const PrepareContext& context,
                               Sequence& sequence) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const auto qk_kernel, qk.build());
        ABSL_ASSIGN_OR_RETURN(const auto pv_kernel, pv.build());
        const Address scores = sequence.Reserve(parts.scores.bytes());
        const Address weights = sequence.Reserve(parts.scores.bytes());
        AddGemmCalls(parts.qk_plan, qk_kernel,
                     {Address::Input(params.q.input), Address::Input(params.k.input), scores},
                     sequence);
        ABSL_RETURN_IF_ERROR(
            native.AddSteps(actual, parts.masking, parts.scores, scores, context, sequence));
        ABSL_RETURN_IF_ERROR(native.AddSoftmax(parts.scores, scores, weights, context, sequence));
        if (guard != nullptr) sequence.Add(guard, {}, weights);
        AddGemmCalls(parts.pv_plan, pv_kernel,
                     {weights, Address::Input(params.v.input), Address::Output()}, sequence);
        return absl::OkStatus();
      };
      Tactic tactic = TacticInLayout(std::move(id), problem, layout);
      tactic.engine = absl::StrCat("cublaslt/attention(qk_", qk.engine(), ",pv_", pv.engine(), ")");
      tactics.push_back({std::move(tactic), prepare});
    }
  }
  return tactics;
}

}  // namespace opserve::cuda
