#include <future>

#include "absl/synchronization/notification.h"
#include "server/scheduling/batch_rows.h"
#include "server/scheduling/scheduler.h"
#include "tests/unit/engine_support.h"

namespace opserve {
namespace {

using Result = absl::StatusOr<ScheduledResult>;

// No test waits this long, so a batch starts only because of its size.
constexpr double kLongDelay = 60;

Ints ValuesOf(const Tensor& tensor) {
  return {tensor.as<int64_t>(), tensor.as<int64_t>() + tensor.type().elements()};
}

// The model looks its input up in the table {0, 10, ..., 50}, and fails on an index past the end.
class BatcherTest : public EngineTest {
 protected:
  struct Request {
    RunControl control;
    absl::Notification queued;
    std::future<Result> result;
  };

  void TearDown() override {
    for (Request& request : requests_) request.control.cancellation.Cancel();
  }

  Tensor MakeTensor(const Ints& values, Shape shape = {}) {
    if (shape.empty()) shape = {std::ssize(values)};
    Tensor tensor =
        Tensor::Allocate({DType::kInt64, shape}, platform_.allocator(), "a test").value();
    std::ranges::copy(values, tensor.as<int64_t>());
    return tensor;
  }

  void Start(const BatchingOptions& options) {
    model_ = MakeModel("lookup", "take", {{"X", {"table"}}, {"Index", {"i"}}},
                       {{"table", MakeTensor({0, 10, 20, 30, 40, 50})}});
    scheduler_ = MakeScheduler(*engine_, platform_.allocator(), options);
  }

  Result Run(const Tensor& input, const RunOptions& options = {}) {
    RunControl control;
    return scheduler_->Run(*model_, {{"i", input}}, options, control);
  }

  // Returns once the request is queued. The batcher first polls after it has queued a request.
  Request& Enqueue(const Tensor& input) {
    Request& request = requests_.emplace_back();
    request.control.poll = [&request] {
      if (!request.queued.HasBeenNotified()) request.queued.Notify();
    };
    request.result = std::async(std::launch::async, [this, input, &request] {
      return scheduler_->Run(*model_, {{"i", input}}, {}, request.control);
    });
    EXPECT_TRUE(request.queued.WaitForNotificationWithTimeout(absl::Seconds(20)));
    return request;
  }

  static void ExpectResult(const Result& run, const Ints& values, int64_t batch_rows) {
    ASSERT_THAT(run, IsOk());
    EXPECT_EQ(ValuesOf(run->result.outputs.at(0).second), values);
    EXPECT_EQ(run->batch_rows, batch_rows);
  }

  std::shared_ptr<const Model> model_;
  std::shared_ptr<Scheduler> scheduler_;
  std::list<Request> requests_;
};

TEST_F(BatcherTest, JoinsRequestsAndGivesEachItsOwnRows) {
  Start({.max_batch_size = 6, .max_delay_seconds = kLongDelay});
  Request& first = Enqueue(MakeTensor({5, 4}));
  Request& second = Enqueue(MakeTensor({3}));
  const Result third = Run(MakeTensor({0, 1, 2}));
  const Result leader = first.result.get();
  ExpectResult(leader, {50, 40}, 6);
  ExpectResult(second.result.get(), {30}, 6);
  ExpectResult(third, {0, 10, 20}, 6);
  EXPECT_EQ(leader->rows, 2);
  EXPECT_EQ(third->rows, 3);
  EXPECT_TRUE(leader->counts_batch);
  EXPECT_FALSE(third->counts_batch);
}

TEST_F(BatcherTest, StartsAtAPreferredSizeWithoutWaiting) {
  Start({.max_batch_size = 8, .max_delay_seconds = kLongDelay, .preferred_batch_sizes = {3}});
  Request& first = Enqueue(MakeTensor({1}));
  ExpectResult(Run(MakeTensor({2, 3})), {20, 30}, 3);
  ExpectResult(first.result.get(), {10}, 3);
}

TEST_F(BatcherTest, StartsWhenTheNextRequestWouldNotFit) {
  Start({.max_batch_size = 3, .max_delay_seconds = kLongDelay});
  Request& first = Enqueue(MakeTensor({1, 2}));
  Request& second = Enqueue(MakeTensor({3, 4}));
  ExpectResult(first.result.get(), {10, 20}, 2);
  ExpectResult(Run(MakeTensor({5})), {50}, 3);
  ExpectResult(second.result.get(), {30, 40}, 3);
}

TEST_F(BatcherTest, RunsAPartialBatchAfterTheDelay) {
  Start({.max_batch_size = 8, .max_delay_seconds = 0.01});
  const Result run = Run(MakeTensor({1}));
  ExpectResult(run, {10}, 1);
  EXPECT_GE(run->result.queue_seconds, 0.009);
}

TEST_F(BatcherTest, KeepsRequestsOfDifferentShapesApart) {
  Start({.max_batch_size = 2, .max_delay_seconds = kLongDelay});
  Request& narrow = Enqueue(MakeTensor({1}, {1, 1}));
  Request& wide = Enqueue(MakeTensor({2, 3}, {1, 2}));
  ExpectResult(Run(MakeTensor({4, 5}, {1, 2})), {40, 50}, 2);
  ExpectResult(wide.result.get(), {20, 30}, 2);
  ExpectResult(Run(MakeTensor({0}, {1, 1})), {0}, 2);
  ExpectResult(narrow.result.get(), {10}, 2);
}

TEST_F(BatcherTest, RunsEachRequestAloneAfterItsBatchFails) {
  Start({.max_batch_size = 4, .max_delay_seconds = kLongDelay});
  Request& leader = Enqueue(MakeTensor({1, 2}));
  Request& bad = Enqueue(MakeTensor({99}));
  ExpectResult(Run(MakeTensor({3})), {30}, 1);
  ExpectResult(leader.result.get(), {10, 20}, 2);
  EXPECT_THAT(bad.result.get(), StatusIs(StatusCode::kOutOfRange, HasSubstr("99")));
}

TEST_F(BatcherTest, RefusesARequestWhenTheQueueIsFull) {
  Start({.max_batch_size = 2, .max_delay_seconds = kLongDelay, .max_queue_size = 1});
  Request& waiting = Enqueue(MakeTensor({1}));
  EXPECT_THAT(Run(MakeTensor({2})),
              StatusIs(StatusCode::kResourceExhausted, HasSubstr("max_queue_size")));

  // A cancelled request gives up its place, and joins no later batch.
  waiting.control.cancellation.Cancel();
  EXPECT_THAT(waiting.result.get(), StatusIs(StatusCode::kCancelled));
  ExpectResult(Run(MakeTensor({2, 3})), {20, 30}, 2);
}

TEST_F(BatcherTest, OversizedAndDeterministicRequestsDoNotWait) {
  Start({.max_batch_size = 2, .max_delay_seconds = kLongDelay});
  ExpectResult(Run(MakeTensor({1, 2, 3})), {10, 20, 30}, 3);
  ExpectResult(Run(MakeTensor({4}), {.deterministic = true}), {40}, 1);
}

TEST_F(BatcherTest, ReportsNoBatchWhenBatchingIsOff) {
  Start({});
  ExpectResult(Run(MakeTensor({1, 2})), {10, 20}, 0);
}

TEST_F(BatcherTest, CannotSplitAnOutputWithoutARowForEachRowFed) {
  const BatchableRequest one{.rows = 1};
  const BatchableRequest two{.rows = 2};
  const std::array requests = {&one, &two};
  EXPECT_THAT(SplitRows({{"y", MakeTensor({7, 8})}}, requests),
              StatusIs(StatusCode::kFailedPrecondition, HasSubstr("when 3 rows are fed")));
}

}  // namespace

}  // namespace opserve
