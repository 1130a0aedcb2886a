#include <future>
#include <list>
#include <random>

#include "absl/synchronization/notification.h"
#include "core/autotune/batch_sizer.h"
#include "tests/unit/engine_support.h"

namespace opserve {
namespace {

using ::testing::FieldsAre;

TEST(SelectBatchTest, TakesTheOldestThatFitAndSaysWhetherToWait) {
  EXPECT_THAT(SelectBatch(Ints{1, 2}, 8, {}), FieldsAre(2, false));
  EXPECT_THAT(SelectBatch(Ints{1, 2, 5, 1}, 8, {}), FieldsAre(3, true));
  EXPECT_THAT(SelectBatch(Ints{2, 2, 1}, 3, {}), FieldsAre(1, true));
  EXPECT_THAT(SelectBatch(Ints{9, 1}, 8, {}), FieldsAre(1, true));
  EXPECT_THAT(SelectBatch(Ints{1, 1, 2, 1}, 8, Ints{2, 4}), FieldsAre(3, true));
}

// Runs batches until the sizer has stored an entry. A use costs `seconds_per_use(limit)`.
int64_t LimitAfterMeasuring(TuningCache& cache, const std::string& graph,
                            const std::function<double(int64_t)>& seconds_per_use) {
  const std::string device = "cpu";
  BatchSizer sizer;
  for (const uint64_t before = cache.generation(); cache.generation() == before;) {
    const int64_t limit = sizer.Limit(cache, {device, graph});
    const int64_t uses = std::max<int64_t>(limit, 30);
    sizer.Record(cache, {device, graph}, limit, uses, uses * seconds_per_use(limit));
  }
  // Another sizer, as after a restart.
  return BatchSizer().Limit(cache, {device, graph});
}

TEST(BatchSizerTest, StoresTheFastestLimitAndKeepsTheDefaultWithinTheNoise) {
  TuningCache cache({}, {"cpu"});
  EXPECT_EQ(LimitAfterMeasuring(cache, "gains", [](int64_t n) { return 1e-4 + 1e-2 / n; }), 512);
  EXPECT_EQ(LimitAfterMeasuring(cache, "loses", [](int64_t n) { return n > 1 ? 2e-4 : 1e-4; }), 1);
  EXPECT_EQ(LimitAfterMeasuring(cache, "ties", [](int64_t n) { return n > 1 ? 1.01e-4 : 1e-4; }),
            BatchSizer::kDefaultLimit);
  EXPECT_EQ(cache.Stats().sizes.at("batch"), 3);
}

TEST(BatchSizerTest, AReadOnlyCacheIsNeverMeasuredFor) {
  TuningCache cache({.read_only = true}, {"cpu"});
  const std::string device = "cpu";
  BatchSizer sizer;
  for (int run = 0; run < 100; ++run) {
    ASSERT_EQ(sizer.Limit(cache, {device, "graph"}), BatchSizer::kDefaultLimit);
    sizer.Record(cache, {device, "graph"}, BatchSizer::kDefaultLimit, 100, 1);
  }
}

class BatchingTest : public EngineTest {
 protected:
  static constexpr int64_t kWidth = 512;

  struct Request {
    RunControl control;
    absl::Notification queued;
    std::future<absl::StatusOr<RunResult>> result;
  };

  void SetUp() override {
    EngineTest::SetUp();
    model_ = MakeModel("product", "matmul_v2", {{"X", {"x"}}, {"Y", {"w"}}},
                       {{"w", Noise({kWidth, kWidth}, 1)}});
  }

  Tensor Noise(const Shape& shape, float size) {
    Tensor tensor = Tensor::Allocate({DType::kFloat32, shape}, platform_.allocator(), "").value();
    std::generate_n(tensor.as<float>(), tensor.type().elements(),
                    [&] { return std::uniform_real_distribution(-size, size)(random_); });
    return tensor;
  }

  absl::StatusOr<RunResult> Run(const Tensor& x, const BatchingOptions& batching,
                                RunControl& control, const RunOptions& options = {}) {
    return engine_->Run(*model_, {{"x", x}}, options, control, {.batching = batching});
  }

  // Runs the inputs as one batch. No test waits for the delay, so a batch starts once it is full.
  std::vector<RunResult> RunTogether(const std::vector<Tensor>& inputs) {
    BatchingOptions batching{.max_delay_seconds = 60};
    for (const Tensor& x : inputs) batching.max_batch_size += x.type().shape[0];
    std::list<Request> requests;
    for (const Tensor& x : inputs) {
      Request& request = requests.emplace_back();
      request.control.poll = [&request] {
        if (!request.queued.HasBeenNotified()) request.queued.Notify();
      };
      request.result =
          std::async(std::launch::async, [&] { return Run(x, batching, request.control); });
      // A few requests are queued in a known order.
      if (requests.size() < std::min<size_t>(inputs.size(), 3))
        request.queued.WaitForNotification();
    }
    std::vector<RunResult> results;
    for (Request& request : requests) {
      results.push_back(request.result.get().value());
      EXPECT_EQ(results.back().batch.requests, inputs.size());
    }
    return results;
  }

  void ExpectProduct(const Tensor& x, const RunResult& result) {
    RunControl control;
    const Tensor expected = Run(x, {}, control, {.reference = true})->outputs[0].second;
    const Tensor& actual = result.outputs[0].second;
    ASSERT_EQ(actual.type().shape, expected.type().shape);
    float error = 0;
    for (int64_t i = 0; i < actual.type().elements(); ++i) {
      const float difference = std::abs(actual.as<float>()[i] - expected.as<float>()[i]);
      if (!(difference <= error)) error = difference;
    }
    EXPECT_LT(error, 2e-4);
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): repeatable.
  std::shared_ptr<const Model> model_;
};

TEST_F(BatchingTest, RequestsOfAnyShapeShareABatchAndOneOfThemCountsIt) {
  const std::vector inputs = {Noise({1, 7, kWidth}, 1), Noise({3, 2, kWidth}, 1),
                              Noise({2, 1, kWidth}, 1)};
  const std::vector<RunResult> results = RunTogether(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ExpectProduct(inputs[i], results[i]);
    EXPECT_EQ(results[i].rows, inputs[i].type().shape[0]);
    EXPECT_THAT(results[i].batch, FieldsAre(3, 6, i == 0));
  }
}

// So many joined rows run Strassen's method, which computes rows in pairs. Its own guards would let
// a neighbour that is a hundred times as large leave its rounding errors in the result.
TEST_F(BatchingTest, ALargerNeighbourLeavesNoTraceInAnAnswer) {
  for (const int64_t rows : {99, 100}) {
    const Tensor x = Noise({rows, kWidth}, 1);
    const auto beside = [&](float size) {
      return RunTogether({Noise({rows, kWidth}, size), x, Noise({rows, kWidth}, size)})[1];
    };
    const RunResult result = beside(100);
    ExpectProduct(x, result);
    EXPECT_TRUE(result.outputs[0].second.bytes() == beside(1).outputs[0].second.bytes());
  }
}

TEST_F(BatchingTest, ManyRequestsOfOneRowAreNotPaired) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < 200; ++i) inputs.push_back(Noise({1, kWidth}, i % 3 == 0 ? 1 : 200));
  const std::vector<RunResult> results = RunTogether(inputs);
  for (size_t i = 0; i < inputs.size(); i += 3) ExpectProduct(inputs[i], results[i]);
}

}  // namespace
}  // namespace opserve
