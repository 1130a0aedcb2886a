#include <fstream>

#include "absl/strings/str_replace.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/graph/graph_builder.h"
#include "core/kernel/module.h"
#include "core/ops/ops.h"
#include "core/runtime/engine.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

TEST(BackendNamesTest, BuiltInsPrintAsSpelledAndParseInAnyCase) {
  const BackendNames names;
  const std::map<Backend, std::string> spelled = {{Backend::kUndefined, "Undefined"},
                                                  {Backend::kCpu, "CPU"},
                                                  {Backend::kGpu, "GPU"},
                                                  {Backend::kXpu, "XPU"},
                                                  {Backend::kOneDnn, "ONEDNN"},
                                                  {Backend::kGpuDnn, "GPUDNN"},
                                                  {Backend::kKps, "KPS"}};
  for (const auto& [backend, name] : spelled) {
    EXPECT_THAT(names.Name(backend), IsOkAndHolds(name));
    EXPECT_THAT(names.Parse(name), IsOkAndHolds(backend));
  }
  EXPECT_THAT(names.Parse("OneDNN"), IsOkAndHolds(Backend::kOneDnn));
  EXPECT_THAT(names.Name(Backend::kFirstCustom), StatusIs(StatusCode::kInvalidArgument));
}

TEST(BackendNamesTest, KpsMeansGpuWithCuda) {
  BackendNames names;
  names.TreatKpsAsGpu();
  EXPECT_THAT(names.Parse("kps"), IsOkAndHolds(Backend::kGpu));
}

TEST(BackendNamesTest, OnlyRegisteringAddsACustomBackend) {
  BackendNames names;
  EXPECT_THAT(names.Parse("CustomBackend"), StatusIs(StatusCode::kNotFound));
  const Backend custom = names.Register("CustomBackend").value();
  EXPECT_GT(custom, Backend::kKps);
  EXPECT_THAT(names.Name(custom), IsOkAndHolds("CustomBackend"));
  EXPECT_THAT(names.Parse("custombackend"), IsOkAndHolds(custom));
  EXPECT_THAT(names.Register("CUSTOMBACKEND"), StatusIs(StatusCode::kAlreadyExists));
}

// softmax has CPU and ONEDNN kernels, and gets GPU and GPUDNN ones from a stand-in GPU.
class FourBackendsTest : public ::testing::Test {
 protected:
  void Start(const std::string& preference) {
    const std::string script = absl::StrReplaceAll(
        R"({"kind": "gpu", "backends": ["GPU", "GPUDNN"], "prefer": {"softmax": [$prefer]},
            "kernels": [{"op": "softmax", "backend": "GPU", "name": "gpu", "log": "$log"},
                        {"op": "softmax", "backend": "GPUDNN", "name": "gpudnn", "log": "$log"}]})",
        {{"$prefer", preference}, {"$log", (folder_.path() / "runs").string()}});
    ASSERT_THAT(RegisterOps(platform_.ops()), IsOk());
    ASSERT_THAT(RegisterCpu(platform_, 1), IsOk());
    ASSERT_THAT(LoadBackendModule((BuildFolder() / "lib/libopserve_test_device.so?").string() +
                                      folder_.Write("script.json", script).string(),
                                  platform_),
                IsOk());
    engine_ = Engine::Start(platform_, {}).value();
  }

  // The tactics of all the kernels that ran.
  Strings Run(const std::string& device, const std::string& backend) {
    GraphBuilder builder(platform_.ops());
    EXPECT_THAT(builder.AddOp({"softmax", {{"X", {"x"}}}, {{"Out", {"y"}}}}, 0), IsOk());
    const Model model("softmax", std::move(builder).Finish({}).value());
    const Tensor x = Tensor::Allocate({DType::kFloat32, {1, 4}}, platform_.allocator(), "").value();
    std::fill_n(x.as<float>(), 4, 7.0F);
    RunControl control;
    const RunResult result =
        engine_
            ->Run(model, {{"x", x}}, {.device = device, .backend = backend, .profile = true},
                  control)
            .value();
    EXPECT_EQ(result.outputs.at(0).second.FloatAt(3), 0.25);
    Strings tactics;
    for (const StepTiming& step : result.steps) {
      if (!step.tactic.empty()) tactics.push_back(step.tactic);
    }
    return tactics;
  }

  std::string DeviceLog() const {
    std::ifstream file(folder_.path() / "runs");
    return {std::istreambuf_iterator<char>(file), {}};
  }

  TemporaryFolder folder_;
  Platform platform_{size_t{1} << 30};
  std::unique_ptr<Engine> engine_;
};

TEST_F(FourBackendsTest, PreferredBackendRunsAlone) {
  Start(R"("GPUDNN", "GPU")");
  EXPECT_THAT(Run("gpu", ""), ElementsAre("test/gpudnn"));
  EXPECT_EQ(DeviceLog(), "gpudnn\n");
}

TEST_F(FourBackendsTest, WithoutPreferenceTheDevicesOrderHolds) {
  Start("");
  EXPECT_THAT(Run("gpu", ""), ElementsAre("test/gpu"));
}

TEST_F(FourBackendsTest, DeviceNarrowsAndRequestMayNameABackend) {
  Start(R"("GPUDNN", "GPU")");
  EXPECT_THAT(Run("cpu", ""), ElementsAre(HasSubstr("simd/softmax")));
  EXPECT_THAT(Run("cpu", "CPU"), ElementsAre(HasSubstr("simd/softmax")));
  EXPECT_THAT(Run("auto", "OneDNN"), ElementsAre(HasSubstr("onednn/softmax")));
  EXPECT_EQ(DeviceLog(), "");
  EXPECT_THAT(Run("auto", "GPU"), ElementsAre("test/gpu"));
  EXPECT_THAT(Run("gpu", "KPS"), ElementsAre("test/gpu"));
}

}  // namespace
}  // namespace opserve
