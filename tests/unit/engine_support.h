#ifndef OPSERVE_TESTS_UNIT_ENGINE_SUPPORT_H_
#define OPSERVE_TESTS_UNIT_ENGINE_SUPPORT_H_

#include <memory>
#include <string>

#include "core/backends/cpu/cpu_device.h"
#include "core/graph/graph_builder.h"
#include "core/ops/ops.h"
#include "core/runtime/engine.h"
#include "tests/unit/support.h"

namespace opserve {

// A real engine with one CPU worker, which neither tunes nor touches the disk.
class EngineTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(RegisterOps(platform_.ops()), IsOk());
    ASSERT_THAT(RegisterCpu(platform_, 1), IsOk());
    engine_ = Engine::Start(platform_, {.tuning = TuningMode::kOff}).value();
  }

  // A model of one op, whose output is "y".
  std::shared_ptr<const Model> MakeModel(const std::string& handle, const std::string& type,
                                         const OpSpec::Slots& inputs,
                                         const NamedTensors& constants = {}) {
    GraphBuilder builder(platform_.ops());
    for (const auto& [name, tensor] : constants)
      EXPECT_THAT(builder.AddConstant(name, tensor), IsOk());
    EXPECT_THAT(builder.AddOp({type, inputs, {{"Out", {"y"}}}}, 0), IsOk());
    return std::make_shared<const Model>(handle, std::move(builder).Finish({"y"}).value());
  }

  Platform platform_{size_t{1} << 30};
  std::unique_ptr<Engine> engine_;
};

}  // namespace opserve

#endif  // OPSERVE_TESTS_UNIT_ENGINE_SUPPORT_H_
