// Every tactic that calls cuDNN or cuBLASLt against the reference kernel, on seeded random
// problems. The libraries are stand-ins, and our own kernels run on the emulator.

#include <map>
#include <random>
#include <set>

#include "core/autotune/bench/device_check.h"
#include "core/autotune/tactic_runner.h"
#include "core/autotune/verification.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/backends/cuda/kernels/kernels.h"
#include "core/backends/cuda/providers/gemm_plan.h"
#include "core/backends/cuda/providers/providers.h"
#include "core/ops/attention.h"
#include "core/ops/ops.h"
#include "tests/unit/cuda/emulator/emulated_device.h"
#include "tests/unit/cuda/host_libraries.h"
#include "tests/unit/support.h"

namespace opserve::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Kind = Pointwise::Kind;

constexpr int kSeeds = 400;
constexpr std::array kGpuBackends = {Backend::kGpuDnn, Backend::kGpu};

// NOLINTNEXTLINE(bugprone-random-generator-seed): each case sets its own seed.
class LibraryTacticsTest : public ::testing::TestWithParam<LibrarySupport> {
 protected:
  void SetUp() override {
    ASSERT_THAT(RegisterOps(platform_.ops()), IsOk());
    ASSERT_THAT(RegisterCpu(platform_, 1), IsOk());
    cuda::RegisterCudaKernels(platform_.kernels());
    cuda::RegisterLibraryKernels(MakeHostLibraries(GetParam()), platform_.kernels());
    host_stream_ = platform_.host().CreateStream().value();
  }

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  bool Coin() { return Between(0, 1) == 1; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  Problem Start(std::string_view op, const Shape& output) {
    const DType dtype = OneOf({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
    return {.schema = platform_.ops().Find(op).value(),
            .outputs = {{dtype, output}},
            .math = {.tf32 = dtype == DType::kFloat32 && Coin()}};
  }

  int AddInput(Problem& problem, std::string_view slot, const Shape& shape) {
    const TensorType type{problem.output().dtype, shape};
    problem.inputs.push_back(
        {slot, type,
         Coin() ? Tensor::Allocate(type, platform_.allocator(), "").value() : Tensor()});
    return static_cast<int>(problem.inputs.size() - 1);
  }

  // Mostly what networks have: a bias along `axis`, a residual and an activation.
  void AddEpilogue(Problem& problem, size_t axis) {
    const Shape full = problem.output().shape;
    Shape bias(full.size(), 1);
    bias[axis] = full[axis];
    Shape odd = full;
    for (int64_t& dim : odd) dim = Coin() ? 1 : dim;
    if (Between(0, 5) == 0) problem.epilogue.push_back({Kind::kLinear, 0.5, OneOf({0.0, 1.0})});
    for (int64_t count = Between(0, 2); count > 0; --count) {
      const Kind kind =
          OneOf({Kind::kAdd, Kind::kAdd, Kind::kAdd, Kind::kAdd, Kind::kMul, Kind::kSub});
      problem.epilogue.push_back(
          {.kind = kind,
           .operand = AddInput(problem, kEpilogueSlot, OneOf({bias, bias, full, full, odd})),
           .reversed = kind == Kind::kSub && Coin()});
    }
    if (Between(0, 3) == 0) return;
    problem.epilogue.push_back(Coin() ? Pointwise{Kind::kRelu}
                                      : OneOf<Pointwise>({{Kind::kClip, 0, 2},
                                                          {Kind::kClip, -1, 2},
                                                          {Kind::kGelu},
                                                          {Kind::kGeluTanh},
                                                          {Kind::kHardSwish, 0.25, 0.5},
                                                          {Kind::kLeakyRelu, 0.125},
                                                          {Kind::kSigmoid},
                                                          {Kind::kSwish},
                                                          {Kind::kTanh}}));
  }

  Problem Convolution(bool transposed) {
    const bool by_pixel = Between(0, 2) == 0;
    const int64_t groups = OneOf({1, 1, 1, 3});
    const int64_t in = OneOf({1, 3, 5, 8});
    const int64_t out = OneOf({1, 2, 8});
    Shape image = {Between(1, 2), groups * in};
    Shape result = {image[0], groups * out};
    Shape filter = transposed ? Shape{groups * in, out} : Shape{groups * out, in};
    Ints strides;
    Ints dilations;
    Ints paddings;
    const bool symmetric = Coin();
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t size = image.emplace_back(Between(5, 7));
      const int64_t stride = strides.emplace_back(by_pixel ? 1 : Between(1, 3));
      const int64_t dilation = dilations.emplace_back(Between(1, 2));
      const int64_t extent = (filter.emplace_back(by_pixel ? 1 : Between(1, 3)) - 1) * dilation + 1;
      const int64_t before = paddings.emplace_back(by_pixel ? 0 : Between(0, 2));
      const int64_t overhang =
          extent - before - paddings.emplace_back(by_pixel || symmetric ? before : Between(0, 2));
      result.push_back(transposed ? (size - 1) * stride + overhang +
                                        Between(0, std::max(stride, dilation) - 1)
                                  : (size - overhang) / stride + 1);
    }
    Problem problem = Start(transposed ? "conv2d_transpose" : "conv2d", result);
    problem.attrs = {
        {"groups", groups}, {"strides", strides}, {"dilations", dilations}, {"paddings", paddings}};
    AddInput(problem, "Input", image);
    if (Coin()) problem.inputs[0].type.layout = Layout::kChannelsLast;
    AddInput(problem, "Filter", filter);
    if (Coin()) AddInput(problem, "Bias", {result[1]});
    AddEpilogue(problem, 1);
    return problem;
  }

  Problem Matmul() {
    Shape x;
    Shape y;
    Shape result;
    const bool shares_y = Coin();
    for (int64_t rank = Between(0, 3); rank > 0; --rank) {
      const int64_t size = Between(1, 3);
      x.push_back(Between(0, 2) == 0 ? 1 : size);
      y.push_back(shares_y || Between(0, 2) == 0 ? 1 : size);
      result.push_back(std::max(x.back(), y.back()));
    }
    const int64_t m = Between(1, 5);
    const int64_t n = Between(1, 9);
    const int64_t k = Between(1, 9);
    const bool trans_x = Coin();
    const bool trans_y = Coin();
    x.insert(x.end(), {trans_x ? k : m, trans_x ? m : k});
    y.insert(y.end(), {trans_y ? n : k, trans_y ? k : n});
    result.insert(result.end(), {m, n});
    Problem problem = Start("matmul_v2", result);
    problem.attrs = {{"trans_x", trans_x}, {"trans_y", trans_y}};
    AddInput(problem, "X", x);
    AddInput(problem, "Y", y);
    AddEpilogue(problem, result.size() - 1);
    return problem;
  }

  Problem Attention() {
    const bool packed = Coin();
    const int64_t batch = Between(1, 3);
    const int64_t heads = Between(1, 3);
    const int64_t keys = OneOf({1, 5, 8, 8});
    const int64_t queries = packed ? keys : Between(1, 6);
    const int64_t depth = OneOf({3, 8, 8});
    const int64_t value_depth = packed ? depth : OneOf({5, 8, 16});
    Problem problem = Start("attention", {batch, queries, heads, value_depth});
    problem.attrs = {{"scale", 0.25}, {"zero_nan_rows", Coin()}};
    AddInput(problem, "Q",
             packed ? Shape{batch, keys, 3, heads, depth} : Shape{batch, queries, heads, depth});
    if (!packed) {
      const KeyOrder& order = kKeyOrders[Between(0, 2)];
      problem.attrs.Set("kv_order", std::string(order.name));
      Shape shape(4, depth);
      shape[order.batch] = batch;
      shape[order.position] = keys;
      shape[order.head] = Coin() ? heads : 1;
      AddInput(problem, "K", shape);
      shape[3] = value_depth;
      AddInput(problem, "V", shape);
    }
    Shape mask = {batch, heads, queries, keys};
    for (int64_t& dim : mask) dim = Between(0, 2) == 0 ? 1 : dim;
    if (Between(0, 3) > 0) AddInput(problem, "Mask", mask);
    for (int64_t& dim : mask) dim = Between(0, 2) == 0 ? 1 : dim;
    if (Between(0, 3) == 0) AddInput(problem, "Keep", mask);
    return problem;
  }

  // Returns the ids of the tactics. `adjust` may change the inputs.
  std::set<std::string> Check(const Problem& drawn,
                              const std::function<void(const std::vector<Tensor>&)>& adjust = {}) {
    const TestInputs test = MakeTestInputs(drawn, platform_.allocator()).value();
    const auto& [problem, inputs] = test;
    if (adjust) adjust(inputs);
    const Verifier verifier =
        Verifier::Create(test, platform_, {platform_.host(), *host_stream_}).value();
    std::set<std::string> ids;
    for (const Candidate& candidate : platform_.kernels().List(problem, kGpuBackends)) {
      const std::string& id = candidate.tactic.id;
      EXPECT_TRUE(ids.insert(id).second) << id << " is listed twice";
      TacticRunner runner(problem, inputs, {*gpu_, *gpu_stream_}, platform_.allocator());
      EXPECT_THAT(verifier.Check(runner, runner.Prepare(candidate).value()), IsOk())
          << id << " on " << ToString(problem);
    }
    EXPECT_FALSE(ids.empty()) << "the GPU has nothing for " << ToString(problem);
    return ids;
  }

  std::set<std::string> CheckSeeds(const std::function<Problem()>& draw) {
    std::set<std::string> ids;
    for (int seed = 0; seed < kSeeds; ++seed) {
      random_.seed(seed);
      ids.merge(Check(draw()));
    }
    return ids;
  }

  static bool full_support() { return GetParam() == LibrarySupport::kFull; }

  std::mt19937 random_;
  Platform platform_{size_t{1} << 30};
  std::unique_ptr<Stream> host_stream_;
  std::unique_ptr<Device> gpu_ = MakeEmulatedDevice();
  std::unique_ptr<Stream> gpu_stream_ = gpu_->CreateStream().value();
};

TEST_P(LibraryTacticsTest, Conv) {
  const std::set<std::string> ids = CheckSeeds([this] { return Convolution(false); });
  EXPECT_THAT(ids, IsSupersetOf({"cudnn/conv(layout=plain,fusion=none,host=1)",
                                 "cudnn/conv(layout=nhwc,channels=4,fusion=none,host=1)",
                                 "cudnn/conv(layout=nhwc,padding=copy,fusion=none,host=1)",
                                 "cublaslt/conv(fused=0,host=1)"}));
  if (!full_support()) return;
  EXPECT_THAT(ids, IsSupersetOf({"cudnn/conv(layout=plain,fusion=all,host=1)",
                                 "cudnn/conv(layout=nhwc,fusion=all,host=1)",
                                 "cudnn/conv(layout=nhwc,channels=8,fusion=all,host=1)",
                                 "cublaslt/conv(fused=3,host=1)"}));
}

TEST_P(LibraryTacticsTest, ConvTranspose) {
  const std::set<std::string> ids = CheckSeeds([this] { return Convolution(true); });
  EXPECT_THAT(ids, Contains("cudnn/conv(layout=nhwc,padding=copy,fusion=none,host=1)"));
  EXPECT_EQ(ids.contains("cudnn/conv(layout=nhwc,fusion=all,host=1)"), full_support());
}

TEST_P(LibraryTacticsTest, Matmul) {
  const std::set<std::string> ids = CheckSeeds([this] { return Matmul(); });
  EXPECT_THAT(ids, Contains("cublaslt/matmul(fused=0,host=1)"));
  EXPECT_EQ(ids.contains("cublaslt/matmul(fused=3,host=1)"), full_support());
}

TEST_P(LibraryTacticsTest, NoDefaultLeavesAReluToTheLibrary) {
  for (int seed = 0; seed < kSeeds / 4; ++seed) {
    random_.seed(seed);
    Problem problem = Coin() ? Matmul() : Convolution(false);
    if (const int bias = problem.Find("Bias"); bias >= 0) problem.inputs.resize(bias);
    problem.epilogue = {{Kind::kRelu}};
    std::set<std::pair<const KernelProvider*, std::vector<Layout>>> seen;
    for (const auto& [provider, backend, tactic] :
         platform_.kernels().List(problem, kGpuBackends)) {
      if (!seen.insert({provider, tactic.outputs}).second) continue;
      EXPECT_THAT(tactic.id, AnyOf(HasSubstr("fusion=none"), HasSubstr("fused=0")));
    }
  }
}

TEST_P(LibraryTacticsTest, Attention) {
  EXPECT_THAT(CheckSeeds([this] { return Attention(); }),
              IsSupersetOf({"cudnn/attention(host=1)", "cublaslt/attention(qk_host=1,pv_host=1)"}));
}

TEST_P(LibraryTacticsTest, AttentionToNothing) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    random_.seed(seed);
    const Problem problem = Attention();
    if (problem.Find("Mask") < 0) continue;
    Check(problem, [&](const std::vector<Tensor>& inputs) {
      const Tensor& data = inputs[problem.Find("Mask")];
      const TensorType& mask = data.type();
      for (int64_t key = 0; key < mask.shape[3]; ++key) {
        StoreFloat(mask.dtype, data.data(), key, -std::numeric_limits<double>::infinity());
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, LibraryTacticsTest,
                         ::testing::Values(LibrarySupport::kFull, LibrarySupport::kMinimal),
                         [](const auto& info) {
                           return info.param == LibrarySupport::kFull ? "Full" : "Minimal";
                         });

TEST_P(LibraryTacticsTest, EveryKernelIsCheckedInEachOfItsDTypesAndPasses) {
  TuningCache cache({}, {gpu_->info().fingerprint});
  Verdicts verdicts(cache);
  ASSERT_THAT(bench::CheckDevice(*gpu_, platform_, verdicts), IsOk());
  EXPECT_THAT(verdicts.Failures(*gpu_), ::testing::IsEmpty());
  std::map<std::string, size_t> expected;
  for (const auto& [op, dtypes, provider] : cuda::ListCudaKernels()) {
    for (const DType dtype : dtypes) {
      if (IsWideUnsigned(dtype)) continue;  // Those run on the host.
      ++expected[absl::StrCat(op == kAnyPointwiseOp ? "pointwise" : op, " ", Name(dtype))];
    }
  }
  for (const auto& [key, kernels] : expected) {
    const std::pair<std::string, std::string> op_and_dtype = absl::StrSplit(key, ' ');
    const auto is_ours = [&](const Measurement& verdict) {
      return verdict.tactic.starts_with("cuda/") &&
             verdict.tactic.ends_with(" " + op_and_dtype.second);
    };
    const TuningCache::Entry entry =
        cache.Find(gpu_->info().fingerprint, "check op=" + op_and_dtype.first);
    EXPECT_EQ(std::ranges::count_if(entry.measurements, is_ours), kernels) << key;
  }
}

TEST(GemmPlanTest, ABatchWithOneWeightMatrixIsOneTallProduct) {
  const cuda::GemmPlan plan = cuda::PlanGemm({.dtype = DType::kFloat16,
                                              .batch = {32},
                                              .m = 128,
                                              .n = 3072,
                                              .k = 768,
                                              .left = {0, {128 * 768, 768, 1}},
                                              .right = {0, {0, 3072, 1}},
                                              .out = {0, {128 * 3072, 3072, 1}}})
                                  .value_or(cuda::GemmPlan());
  EXPECT_EQ(plan.calls.size(), 1);
  EXPECT_EQ(plan.gemm.batch, 1);
  EXPECT_EQ(plan.gemm.d.columns, 32 * 128);
  EXPECT_EQ(plan.gemm.alignment, kAlignment);
}

}  // namespace
}  // namespace opserve::testing
