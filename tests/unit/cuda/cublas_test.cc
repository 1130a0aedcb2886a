// Our calls to cuBLASLt. Its descriptors are real; the two functions that need a GPU are not.

#include "core/backends/cuda/device/gpu_device.h"
#include "core/backends/cuda/nvidia/blas_algorithms.h"
#include "tests/unit/support.h"

namespace {

struct Calls {
  cublasLtMatmulPreferenceOpaque_t preference;
  opserve::cuda::GemmDescriptors described;
  std::vector<const void*> addresses;  // A, B, C, D and the workspace.
  float alpha;
  float beta;
  size_t workspace_bytes;
} calls;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// Suggests one tile twice, and then another.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  calls.preference = *preference;
  *count = std::min(most, 3);
  for (int i = 0; i < *count; ++i) {
    results[i] = {.workspaceSize = 64};
    const uint32_t tile = i < 2 ? CUBLASLT_MATMUL_TILE_128x128 : CUBLASLT_MATMUL_TILE_64x64;
    const cublasStatus_t status = cublasLtMatmulAlgoConfigSetAttribute(
        &results[i].algo, CUBLASLT_ALGO_CONFIG_TILE_ID, &tile, sizeof(tile));
    if (status != CUBLAS_STATUS_SUCCESS) return status;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t*, void* workspace, size_t workspace_bytes,
                              cudaStream_t) {
  calls.described = {*operation, *a_layout, *b_layout, *d_layout};
  calls.addresses = {a, b, c, d, workspace};
  calls.alpha = *static_cast<const float*>(alpha);
  calls.beta = *static_cast<const float*>(beta);
  calls.workspace_bytes = workspace_bytes;
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace opserve::testing {
namespace {

using cuda::Gemm;

template <typename T, typename Getter, typename Object, typename Name>
T Read(Getter get, Object& object, Name name) {
  T value{};
  size_t written = 0;
  EXPECT_EQ(get(&object, name, static_cast<void*>(&value), sizeof(T), &written),
            CUBLAS_STATUS_SUCCESS);
  return value;
}

template <typename T>
T OfOperation(cublasLtMatmulDescAttributes_t name) {
  return Read<T>(cublasLtMatmulDescGetAttribute, calls.described.operation, name);
}

Shape Dimensions(cublasLtMatrixLayoutOpaque_t& layout) {
  constexpr auto kGet = cublasLtMatrixLayoutGetAttribute;
  Shape values = {Read<int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)};
  for (const auto name : {CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS,
                          CUBLASLT_MATRIX_LAYOUT_LD, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET}) {
    values.push_back(Read<int64_t>(kGet, layout, name));
  }
  return values;
}

class CublasTest : public ::testing::Test {
 protected:
  std::vector<cuda::Algorithm> List() const {
    return ListAlgorithms(gemm_, 8, 1024, nullptr).value();
  }

  void Run(std::vector<const void*> inputs) {
    const std::unique_ptr<Device> device = std::move(cuda::OpenGpus({}).value()[0].device);
    const std::unique_ptr<Stream> stream = device->CreateStream().value();
    void* const output = &output_;
    ASSERT_THAT(List()[0].build().value()->Run({inputs, {&output, 1}, &workspace_, *stream}),
                IsOk());
  }

  Gemm gemm_{.dtype = DType::kFloat32,
             .batch = 2,
             .a = {5, 3, 6, 0, true},
             .b = {5, 4, 7, 28},
             .d = {3, 4, 8, 32},
             .alignment = 16};
  float a_, b_, bias_, c_, output_, workspace_;
};

TEST_F(CublasTest, NamesEachAlgorithmOnceByItsSettings) {
  const std::vector<cuda::Algorithm> algorithms = List();
  ASSERT_EQ(algorithms.size(), 2);
  EXPECT_EQ(algorithms[0].settings, "algo=0,tile=20");
  EXPECT_EQ(algorithms[1].settings, "algo=0,tile=15");
}

TEST_F(CublasTest, TellsTheHeuristicsItsLimits) {
  constexpr auto kGet = cublasLtMatmulPreferenceGetAttribute;
  const auto schemes = [&] {
    List();
    return Read<uint32_t>(kGet, calls.preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  };
  EXPECT_EQ(schemes(), CUBLASLT_REDUCTION_SCHEME_MASK);
  gemm_.math.deterministic = true;
  EXPECT_EQ(schemes(), CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  EXPECT_EQ(Read<uint64_t>(kGet, calls.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES), 1024);
  EXPECT_EQ(Read<uint32_t>(kGet, calls.preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES), 16);
}

TEST_F(CublasTest, PassesABareProductInStrictFloat32) {
  Run({&a_, &b_});
  EXPECT_THAT(calls.addresses, ElementsAre(&a_, &b_, &output_, &output_, &workspace_));
  EXPECT_EQ(calls.beta, 0);
  EXPECT_EQ(calls.workspace_bytes, 64);
  EXPECT_THAT(Dimensions(calls.described.a), ElementsAre(2, 5, 3, 6, 0));
  EXPECT_THAT(Dimensions(calls.described.b), ElementsAre(2, 5, 4, 7, 28));
  EXPECT_THAT(Dimensions(calls.described.d), ElementsAre(2, 3, 4, 8, 32));
  EXPECT_EQ(OfOperation<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA), CUBLAS_OP_T);
  EXPECT_EQ(OfOperation<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB), CUBLAS_OP_N);
  EXPECT_EQ(OfOperation<int32_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), CUBLAS_COMPUTE_32F);
  EXPECT_EQ(OfOperation<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_DEFAULT);
}

TEST_F(CublasTest, PassesAWholeEpilogueInTf32) {
  gemm_.math.tf32 = gemm_.has_bias = gemm_.has_c = true;
  gemm_.alpha = 0.5;
  gemm_.activation = Gemm::Activation::kRelu;
  Run({&a_, &b_, &bias_, &c_});
  EXPECT_THAT(calls.addresses, ElementsAre(&a_, &b_, &c_, &output_, &workspace_));
  EXPECT_EQ(calls.alpha, 0.5);
  EXPECT_EQ(calls.beta, 1);
  EXPECT_EQ(OfOperation<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), &bias_);
  EXPECT_EQ(OfOperation<int32_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(OfOperation<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_RELU_BIAS);
}

}  // namespace
}  // namespace opserve::testing
