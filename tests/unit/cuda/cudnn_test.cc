// Our graphs, put to the real cuDNN. Given the description of a GPU it checks them, chooses engines
// and compiles them; only loading and running the code needs the card.

#include <dlfcn.h>

#include "core/backends/cuda/nvidia/dnn_engines.h"
#include "core/backends/cuda/nvidia/dnn_graph.h"
#include "core/backends/cuda/providers/conv_lowering.h"
#include "core/ops/ops.h"
#include "tests/unit/support.h"

namespace opserve::testing {
namespace {

using cuda::Algorithm;
using cuda::ConvLowering;
using cuda::Descriptor;
using ::testing::Contains;
using ::testing::IsSubsetOf;
using ::testing::MatchesRegex;
using ::testing::Not;
using Kind = Pointwise::Kind;

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535]})";

// Without a driver it stops at loading what it has compiled.
auto Compiles() {
  return ::testing::AnyOf(IsOk(), StatusIs(StatusCode::kInternal, HasSubstr("cuLibraryLoadData")));
}

class CudnnTest : public ::testing::Test {
 protected:
  void SetUp() override {
    // cuDNN compiles nothing unless it finds the driver's library. The toolkit's stub will do.
    ASSERT_TRUE(dlopen("libcuda.so.1", RTLD_NOW) || dlopen(OPSERVE_DRIVER_STUB, RTLD_NOW));
    ASSERT_THAT(RegisterOps(ops_), IsOk());
    const Descriptor properties = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                      .SetArray(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                CUDNN_TYPE_CHAR, kH100.size(), kH100.data())
                                      .Finalize();
    ASSERT_THAT(properties.status(), IsOk());
    target_->properties = properties;
    target_->workspace_bytes = size_t{256} << 20;
  }

  // A square convolution with a bias and a constant filter.
  Problem Convolution(std::string_view op, DType dtype, const Shape& image, const Shape& filter,
                      const Shape& result, int64_t stride, const Ints& paddings) {
    const int64_t groups = op == "conv2d" ? image[1] / filter[1] : result[1] / filter[1];
    const TensorType weights{dtype, filter};
    return {.schema = ops_.Find(op).value(),
            .attrs = {{"groups", groups},
                      {"strides", Ints{stride, stride}},
                      {"dilations", Ints{1, 1}},
                      {"paddings", paddings}},
            .inputs = {{"Input", {dtype, image}},
                       {"Filter", weights, Tensor::Allocate(weights, allocator_, "").value()},
                       {"Bias", {dtype, {result[1]}}}},
            .outputs = {{dtype, result}}};
  }

  // The last convolution of one of ResNet-50's blocks.
  Problem Residual(DType dtype) {
    Problem problem = Convolution("conv2d", dtype, {32, 64, 56, 56}, {256, 64, 1, 1},
                                  {32, 256, 56, 56}, 1, {0, 0, 0, 0});
    problem.inputs.push_back({kEpilogueSlot, problem.output()});
    problem.epilogue = {{.kind = Kind::kAdd, .operand = 3}, {Kind::kRelu}};
    return problem;
  }

  std::vector<Problem> Convolutions(DType dtype) {
    std::vector<Problem> problems = {Convolution("conv2d", dtype, {32, 3, 224, 224}, {64, 3, 7, 7},
                                                 {32, 64, 112, 112}, 2, {3, 3, 3, 3}),
                                     Convolution("conv2d", dtype, {1, 72, 56, 56}, {72, 1, 3, 3},
                                                 {1, 72, 28, 28}, 2, {0, 1, 0, 1}),
                                     Convolution("conv2d", dtype, {1, 64, 56, 56}, {64, 64, 3, 3},
                                                 {1, 64, 56, 56}, 1, {1, 1, 1, 1}),
                                     Convolution("conv2d_transpose", dtype, {1, 64, 14, 14},
                                                 {64, 32, 3, 3}, {1, 32, 28, 28}, 2, {1, 1, 1, 1}),
                                     Convolution("conv2d_transpose", dtype, {1, 64, 14, 14},
                                                 {64, 16, 3, 3}, {1, 32, 28, 28}, 2, {0, 1, 0, 1})};
    for (Problem& problem : problems) problem.epilogue = {{Kind::kRelu}};
    for (const Pointwise& activation : Epilogue{{Kind::kClip, 0, 6},
                                                {Kind::kGelu},
                                                {Kind::kGeluTanh},
                                                {Kind::kLeakyRelu, 0.1},
                                                {Kind::kSigmoid},
                                                {Kind::kSwish},
                                                {Kind::kTanh},
                                                {Kind::kRelu}}) {
      problems.emplace_back(Residual(dtype)).epilogue.back() = activation;
    }
    return problems;
  }

  std::vector<Algorithm> Engines(const Problem& problem, size_t limit) {
    return ListEngines(cuda::ConvLowerings(problem, Layout::kChannelsLast).front().conv, limit,
                       target_)
        .value();
  }

  Strings AllSettings(const Problem& problem) {
    Strings settings;
    for (const Algorithm& algorithm : Engines(problem, 1000))
      settings.push_back(algorithm.settings);
    return settings;
  }

  OpRegistry ops_;
  HostAllocator allocator_{size_t{1} << 30};
  std::shared_ptr<cuda::DnnTarget> target_ = std::make_shared<cuda::DnnTarget>();
};

TEST_F(CudnnTest, TakesEveryLowering) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const Problem& problem : Convolutions(dtype)) {
      for (const Layout layout : {Layout::kPlain, Layout::kChannelsLast}) {
        for (const ConvLowering& lowering : cuda::ConvLowerings(problem, layout)) {
          // These differ only in the activation.
          if (problem.epilogue.size() > 1 && lowering.conv.steps.empty()) continue;
          SCOPED_TRACE(lowering.settings + " for " + ToString(problem));
          EXPECT_THAT(BuildGraph(lowering.conv, nullptr), IsOk());
          const bool asymmetric = lowering.conv.pads_before != lowering.conv.pads_after;
          if (lowering.fallback_only || (asymmetric && !lowering.conv.steps.empty())) continue;
          EXPECT_FALSE(ListEngines(lowering.conv, 1, target_).value().empty());
        }
      }
    }
  }
}

TEST_F(CudnnTest, RefusesDimensionsThatDoNotAgree) {
  cuda::DnnConv conv = cuda::ConvLowerings(Residual(DType::kFloat16), Layout::kPlain).front().conv;
  conv.strides = {2, 2};
  EXPECT_FALSE(BuildGraph(conv, nullptr).ok());
}

TEST_F(CudnnTest, HasPrecompiledEnginesForResNetsEpilogues) {
  const Pointwise add{.kind = Kind::kAdd, .operand = 3};
  const Pointwise relu{Kind::kRelu};
  for (const Epilogue& epilogue : std::vector<Epilogue>{{}, {relu}, {add}, {add, relu}}) {
    Problem problem = Residual(DType::kFloat16);
    problem.epilogue = epilogue;
    const std::vector<Algorithm> algorithms = Engines(problem, 1);
    ASSERT_EQ(std::ranges::count(algorithms, false, &Algorithm::compiles), 1) << ToString(problem);
    EXPECT_THAT(algorithms.back().settings, MatchesRegex("engine=[0-9]+(,k[0-9]+=-?[0-9]+)+"));
  }
}

TEST_F(CudnnTest, CompilesAnotherActivationOnlyWhenAsked) {
  Problem problem = Residual(DType::kFloat16);
  problem.epilogue.back() = {Kind::kSwish};
  const std::vector<Algorithm> algorithms = Engines(problem, 8);
  ASSERT_EQ(algorithms.size(), 2);
  EXPECT_TRUE(algorithms[0].compiles);
  EXPECT_THAT(algorithms[0].build(), Compiles());
}

TEST_F(CudnnTest, OffersItsFastestEnginesForFloat32OnlyWithTf32) {
  Problem problem = Residual(DType::kFloat32);
  const Strings strict = AllSettings(problem);
  ASSERT_FALSE(strict.empty());
  problem.math.tf32 = true;
  EXPECT_THAT(strict, Not(Contains(Engines(problem, 1).at(0).settings)));
}

TEST_F(CudnnTest, OffersFewerEnginesWhenTheyMustBeDeterministicOrSmall) {
  Problem problem = Convolution("conv2d_transpose", DType::kFloat32, {1, 64, 14, 14},
                                {64, 32, 3, 3}, {1, 32, 28, 28}, 2, {1, 1, 1, 1});
  const Strings all = AllSettings(problem);
  problem.math.deterministic = true;
  const Strings deterministic = AllSettings(problem);
  EXPECT_THAT(deterministic, IsSubsetOf(all));
  EXPECT_LT(deterministic.size(), all.size());
  problem.math.deterministic = false;
  target_->workspace_bytes = 0;
  const std::vector<Algorithm> small = Engines(problem, 1000);
  EXPECT_LT(small.size(), all.size());
  EXPECT_EQ(small.at(0).build().value()->scratch_bytes(), 0);
}

TEST_F(CudnnTest, CompilesBertsAttention) {
  const cuda::DnnTensor part{{32, 12, 128, 64}, {128 * 2304, 64, 2304, 1}};
  const cuda::DnnAttention attention{.dtype = DType::kFloat16,
                                     .math = {.deterministic = true},
                                     .q = part,
                                     .k = part,
                                     .v = part,
                                     .out = {part.dims, {128 * 768, 64, 768, 1}},
                                     .mask = cuda::DnnTensor{{32, 1, 128, 128}, {128, 128, 0, 1}},
                                     .scale = 0.125};
  ASSERT_THAT(BuildGraph(attention, nullptr), IsOk());
  const std::vector<Algorithm> algorithms = ListEngines(attention, 1, target_).value();
  ASSERT_FALSE(algorithms.empty());
  EXPECT_THAT(algorithms[0].build(), Compiles());
}

}  // namespace
}  // namespace opserve::testing
