#include "core/backends/cuda/nvidia/blas_algorithms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/backends/cuda/device/gpu_stream.h"

namespace opserve::cuda {
namespace {

constexpr std::string_view kDescribing = "describing a product";

cudaDataType_t TypeOf(DType dtype) {
  if (dtype == DType::kFloat32) return CUDA_R_32F;
  return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

uint32_t EpilogueOf(const Gemm& gemm) {
  uint32_t epilogue = gemm.has_bias ? CUBLASLT_EPILOGUE_BIAS : 0;
  if (gemm.activation == Gemm::Activation::kRelu) epilogue |= CUBLASLT_EPILOGUE_RELU;
  if (gemm.activation == Gemm::Activation::kGeluTanh) epilogue |= CUBLASLT_EPILOGUE_GELU;
  return epilogue == 0 ? uint32_t{CUBLASLT_EPILOGUE_DEFAULT} : epilogue;
}

// `set` is one of the library's SetAttribute functions, which insist on the value's exact size.
template <typename Setter, typename Object, typename Name, typename T>
absl::Status Set(Setter set, Object& object, Name name, const T& value) {
  return CheckCublas(set(&object, name, static_cast<const void*>(&value), sizeof(T)), kDescribing);
}

absl::Status Describe(const Gemm& gemm, const Gemm::Matrix& matrix,
                      cublasLtMatrixLayoutOpaque_t& layout) {
  ABSL_RETURN_IF_ERROR(
      CheckCublas(cublasLtMatrixLayoutInit(&layout, TypeOf(gemm.dtype), matrix.rows, matrix.columns,
                                           matrix.leading),
                  kDescribing));
  if (gemm.batch == 1) return absl::OkStatus();
  constexpr auto kSet = cublasLtMatrixLayoutSetAttribute;
  ABSL_RETURN_IF_ERROR(
      Set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(gemm.batch)));
  return Set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
}

absl::StatusOr<cublasLtMatmulPreferenceOpaque_t> PreferenceOf(const Gemm& gemm,
                                                              uint64_t workspace_bytes) {
  constexpr auto kSet = cublasLtMatmulPreferenceSetAttribute;
  cublasLtMatmulPreferenceOpaque_t preference{};
  ABSL_RETURN_IF_ERROR(CheckCublas(cublasLtMatmulPreferenceInit(&preference), kDescribing));
  ABSL_RETURN_IF_ERROR(
      Set(kSet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes));
  // The other ways to add up the parts of a split sum do so in the output's type, or as they come.
  const bool any_order = gemm.dtype == DType::kFloat32 && !gemm.math.deterministic;
  const uint32_t schemes =
      any_order ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  ABSL_RETURN_IF_ERROR(Set(kSet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes));
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    ABSL_RETURN_IF_ERROR(Set(kSet, preference, name, gemm.alignment));
  }
  return preference;
}

// Such as "algo=66,tile=23,stages=35". Settings that are 0 are left out.
absl::StatusOr<std::string> SettingsOf(const cublasLtMatmulAlgo_t& algorithm) {
  struct Setting {
    std::string_view name;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    size_t bytes;
  };
  constexpr std::array<Setting, 9> kSettings = {{
      {"algo", CUBLASLT_ALGO_CONFIG_ID, 4},
      {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
      {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
      {"split_k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
      {"reduction", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
      {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
      {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
      {"inner", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
      {"cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
  }};
  std::string text;
  for (const auto& [name, attribute, bytes] : kSettings) {
    int32_t value = 0;
    size_t written = 0;
    ABSL_RETURN_IF_ERROR(CheckCublas(
        cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, bytes, &written),
        "naming an algorithm"));
    if (text.empty() || value != 0)
      absl::StrAppend(&text, text.empty() ? "" : ",", name, "=", value);
  }
  return text;
}

absl::Status Multiply(const Gemm& gemm, const cublasLtMatmulHeuristicResult_t& result,
                      const KernelArgs& args) {
  // The bias is part of the description, so workers cannot share one.
  ABSL_ASSIGN_OR_RETURN(GemmDescriptors described,
                        GemmDescriptors::Of(gemm, gemm.has_bias ? args.inputs[2] : nullptr));
  const auto& stream = static_cast<const GpuStream&>(args.stream);
  const float beta = gemm.has_c ? 1 : 0;
  void* const d = args.outputs[0];
  return CheckCublas(
      cublasLtMatmul(stream.handles().cublas.get(), &described.operation, &gemm.alpha,
                     args.inputs[0], &described.a, args.inputs[1], &described.b, &beta,
                     gemm.has_c ? args.inputs.back() : d, &described.d, d, &described.d,
                     &result.algo, args.scratch, result.workspaceSize, stream.launch().stream),
      "multiplying");
}

}  // namespace

absl::StatusOr<GemmDescriptors> GemmDescriptors::Of(const Gemm& gemm, const void* bias) {
  constexpr auto kSet = cublasLtMatmulDescSetAttribute;
  const auto operation_of = [](const Gemm::Matrix& matrix) -> int32_t {
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  const cublasComputeType_t compute = gemm.dtype == DType::kFloat32 && gemm.math.tf32
                                          ? CUBLAS_COMPUTE_32F_FAST_TF32
                                          : CUBLAS_COMPUTE_32F;
  GemmDescriptors self{};
  ABSL_RETURN_IF_ERROR(
      CheckCublas(cublasLtMatmulDescInit(&self.operation, compute, CUDA_R_32F), kDescribing));
  ABSL_RETURN_IF_ERROR(
      Set(kSet, self.operation, CUBLASLT_MATMUL_DESC_TRANSA, operation_of(gemm.a)));
  ABSL_RETURN_IF_ERROR(
      Set(kSet, self.operation, CUBLASLT_MATMUL_DESC_TRANSB, operation_of(gemm.b)));
  ABSL_RETURN_IF_ERROR(Set(kSet, self.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(gemm)));
  if (gemm.has_bias) {
    ABSL_RETURN_IF_ERROR(Set(kSet, self.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
  }
  ABSL_RETURN_IF_ERROR(Describe(gemm, gemm.a, self.a));
  ABSL_RETURN_IF_ERROR(Describe(gemm, gemm.b, self.b));
  ABSL_RETURN_IF_ERROR(Describe(gemm, gemm.d, self.d));
  return self;
}

absl::StatusOr<std::vector<Algorithm>> ListAlgorithms(const Gemm& gemm, size_t limit,
                                                      size_t workspace_bytes,
                                                      cublasLtHandle_t handle) {
  // The heuristics look only at the alignment of the bias.
  alignas(kAlignment) static constexpr std::byte kAlignedAsAnyInput{};
  ABSL_ASSIGN_OR_RETURN(GemmDescriptors described, GemmDescriptors::Of(gemm, &kAlignedAsAnyInput));
  ABSL_ASSIGN_OR_RETURN(auto preference, PreferenceOf(gemm, workspace_bytes));
  std::vector<cublasLtMatmulHeuristicResult_t> results(limit);
  int count = 0;
  ABSL_RETURN_IF_ERROR(CheckCublas(
      cublasLtMatmulAlgoGetHeuristic(handle, &described.operation, &described.a, &described.b,
                                     &described.d, &described.d, &preference,
                                     static_cast<int>(limit), results.data(), &count),
      "listing algorithms"));
  results.resize(count);
  std::vector<Algorithm> algorithms;
  for (const cublasLtMatmulHeuristicResult_t& result : results) {
    if (result.state != CUBLAS_STATUS_SUCCESS) continue;
    ABSL_ASSIGN_OR_RETURN(std::string settings, SettingsOf(result.algo));
    if (std::ranges::count(algorithms, settings, &Algorithm::settings) > 0) continue;
    std::shared_ptr<const Kernel> kernel =
        MakeKernel([gemm, result](const KernelArgs& args) { return Multiply(gemm, result, args); },
                   result.workspaceSize);
    algorithms.push_back({std::move(settings), /*compiles=*/false, [kernel] { return kernel; }});
  }
  return algorithms;
}

}  // namespace opserve::cuda
