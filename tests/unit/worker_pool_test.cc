#include "core/runtime/worker_pool.h"

#include <array>
#include <atomic>
#include <future>
#include <latch>
#include <stdexcept>

#include "absl/synchronization/notification.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

// A stream that does no work. Each worker creates two, and destroys them when its thread ends.
class CountedStream : public Stream {
 public:
  explicit CountedStream(std::atomic<int>& count) : count_(count) { ++count_; }
  ~CountedStream() override { --count_; }

  absl::Status Upload(const void*, void*, size_t) override { return absl::OkStatus(); }
  absl::Status Download(const void*, void*, size_t) override { return absl::OkStatus(); }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()>) override { return 0.0; }

 private:
  std::atomic<int>& count_;
};

class StreamCountingDevice : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<Buffer> Allocate(size_t, std::string_view) override {
    return absl::UnimplementedError("no memory");
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    if (streams >= max_streams) return absl::UnavailableError("out of streams");
    return std::make_unique<CountedStream>(streams);
  }

  std::atomic<int> streams = 0;
  int max_streams = 100;

 private:
  const DeviceInfo info_{.kind = "cpu"};
};

// The tests order their threads by signals, and never by how long something takes.
class WorkerPoolTest : public ::testing::Test {
 protected:
  struct JobOptions {
    uint64_t flow = 0;
    bool background = false;
    const Cancellation* cancellation = nullptr;
  };

  void SetUp() override {
    auto device = std::make_unique<StreamCountingDevice>();
    device_ = device.get();
    ASSERT_THAT(platform_.AddDevice(std::move(device)), IsOk());
  }

  void Start(int workers = 1, size_t max_queue = 8) {
    pool_ = WorkerPool::Start(platform_, *device_, {workers, max_queue, 0.1}).value();
  }

  absl::Status Execute(WorkerPool::Work work) {
    return pool_->Execute(work, not_cancelled_, [] {});
  }

  // Submits a job that logs its name, and returns once the job is queued or done. The pool polls
  // only after it has queued a job, so the first poll is the sign.
  std::future<absl::Status> Submit(const std::string& name, JobOptions options) {
    const auto queued = std::make_shared<absl::Notification>();
    std::future<absl::Status> result = std::async(std::launch::async, [=, this] {
      const auto work = [&](Worker&) {
        const std::scoped_lock lock(mutex_);
        log_.push_back(name);
        return absl::OkStatus();
      };
      const auto poll = [&] {
        if (!queued->HasBeenNotified()) queued->Notify();
      };
      const Cancellation& cancellation =
          options.cancellation == nullptr ? not_cancelled_ : *options.cancellation;
      absl::Status status = options.background
                                ? pool_->ExecuteInBackground(work, cancellation, poll)
                                : pool_->Execute(work, cancellation, poll, options.flow);
      poll();
      return status;
    });
    queued->WaitForNotification();
    return result;
  }

  // Keeps one worker busy with a job of flow 0 until ReleaseWorker.
  void OccupyWorker() {
    occupier_ = std::async(std::launch::async, [this] {
      return Execute([this](Worker&) {
        occupied_.Notify();
        released_.WaitForNotification();
        return absl::OkStatus();
      });
    });
    occupied_.WaitForNotification();
  }

  void ReleaseWorker() {
    released_.Notify();
    EXPECT_THAT(occupier_.get(), IsOk());
  }

  Strings Log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  Platform platform_{size_t{1} << 20};
  StreamCountingDevice* device_ = nullptr;
  std::unique_ptr<WorkerPool> pool_;

 private:
  const Cancellation not_cancelled_;
  std::mutex mutex_;
  Strings log_;
  absl::Notification occupied_;
  absl::Notification released_;
  std::future<absl::Status> occupier_;
};

TEST_F(WorkerPoolTest, RunsWorkOnAnotherThreadAndReturnsItsStatus) {
  Start();
  const std::thread::id caller = std::this_thread::get_id();
  const auto work = [&](Worker& worker) {
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_EQ(&worker.site().device, device_);
    return absl::OutOfRangeError("from the work");
  };
  EXPECT_THAT(Execute(work), StatusIs(StatusCode::kOutOfRange, "from the work"));
}

TEST_F(WorkerPoolTest, AWorkerSurvivesAnException) {
  Start();
  EXPECT_THAT(Execute([](Worker&) -> absl::Status { throw std::runtime_error("thrown"); }),
              StatusIs(StatusCode::kInternal, "thrown"));
  EXPECT_THAT(Submit("next", {}).get(), IsOk());
}

TEST_F(WorkerPoolTest, ASecondWorkerRunsWhileTheFirstIsBusy) {
  Start(/*workers=*/2);
  OccupyWorker();
  EXPECT_THAT(Submit("second", {}).get(), IsOk());
  ReleaseWorker();
}

TEST_F(WorkerPoolTest, JobsOfOneFlowRunInOrder) {
  Start();
  OccupyWorker();
  std::array jobs = {Submit("1", {}), Submit("2", {}), Submit("3", {})};
  ReleaseWorker();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("1", "2", "3"));
}

TEST_F(WorkerPoolTest, AFlowThatHasHadNoTimeOvertakesABusyOne) {
  Start();
  OccupyWorker();
  std::array jobs = {Submit("busy 1", {}), Submit("busy 2", {}), Submit("new", {.flow = 1})};
  ReleaseWorker();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("new", "busy 1", "busy 2"));
}

TEST_F(WorkerPoolTest, AFullQueueRefusesUntilATicketIsReleased) {
  Start(/*workers=*/2, /*max_queue=*/1);
  std::array tickets = {pool_->Admit().value(), pool_->Admit().value(), pool_->Admit().value()};
  EXPECT_THAT(pool_->Admit(), StatusIs(StatusCode::kResourceExhausted, HasSubstr("--max-queue")));
  tickets[0].reset();
  EXPECT_THAT(pool_->Admit(), IsOk());
}

TEST_F(WorkerPoolTest, AFloodOfOneFlowLeavesASparePlaceForAnother) {
  Start(/*workers=*/1, /*max_queue=*/8);
  std::vector<WorkerPool::Ticket> tickets(9);
  for (WorkerPool::Ticket& ticket : tickets) ticket = pool_->Admit(1).value();
  EXPECT_THAT(pool_->Admit(1), StatusIs(StatusCode::kResourceExhausted));
  const absl::StatusOr<WorkerPool::Ticket> spare = pool_->Admit(2);
  EXPECT_THAT(spare, IsOk());
  EXPECT_THAT(pool_->Admit(3), StatusIs(StatusCode::kResourceExhausted));
}

TEST_F(WorkerPoolTest, LoadTellsQueuedRequestsFromRunningOnes) {
  Start();
  std::vector tickets = {pool_->Admit().value(), pool_->Admit().value(), pool_->Admit().value()};
  OccupyWorker();
  EXPECT_EQ(pool_->load().queued, 2);
  EXPECT_EQ(pool_->load().running, 1);
  ReleaseWorker();
  tickets.clear();
  EXPECT_EQ(pool_->load().queued, 0);
  EXPECT_EQ(pool_->load().running, 0);
  EXPECT_EQ(pool_->load().arrivals, 3);
}

TEST_F(WorkerPoolTest, ACancelledJobLeavesTheQueueWithoutWaitingForAWorker) {
  Start();
  OccupyWorker();
  Cancellation cancellation;
  std::future<absl::Status> cancelled = Submit("cancelled", {.cancellation = &cancellation});
  std::future<absl::Status> next = Submit("next", {});
  cancellation.Cancel();
  EXPECT_THAT(cancelled.get(), StatusIs(StatusCode::kCancelled));
  ReleaseWorker();
  EXPECT_THAT(next.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("next"));
}

TEST_F(WorkerPoolTest, AJobPastItsDeadlineNeverStarts) {
  Start();
  const Cancellation expired(Cancellation::Clock::now() - std::chrono::seconds(1));
  EXPECT_THAT(Submit("late", {.cancellation = &expired}).get(),
              StatusIs(StatusCode::kDeadlineExceeded));
  EXPECT_THAT(Log(), ElementsAre());
}

TEST_F(WorkerPoolTest, TheCallerWaitsForRunningWorkEvenIfItIsCancelled) {
  Start();
  Cancellation cancellation;
  std::latch polls(2);  // The second poll shows that the pool has seen the cancellation.
  const auto work = [&](Worker&) {
    cancellation.Cancel();
    polls.wait();
    return absl::OkStatus();
  };
  const auto poll = [&] {
    if (!cancellation.Check().ok() && !polls.try_wait()) polls.count_down();
  };
  EXPECT_THAT(pool_->Execute(work, cancellation, poll), IsOk());
}

TEST_F(WorkerPoolTest, BackgroundWorkWaitsUntilNoRequestIsAdmitted) {
  Start();
  WorkerPool::Ticket admission = pool_->Admit().value();
  std::future<absl::Status> background = Submit("background", {.background = true});
  EXPECT_THAT(Submit("request", {}).get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("request"));
  admission.reset();
  EXPECT_THAT(background.get(), IsOk());
}

TEST_F(WorkerPoolTest, BackgroundWorkGetsASlotBetweenRequestsIfItAsks) {
  Start();
  const WorkerPool::Ticket admission = pool_->Admit().value();
  const WorkerPool::Ticket slots = pool_->RequestBackgroundSlots();
  OccupyWorker();
  std::array jobs = {Submit("request", {}), Submit("background", {.background = true})};
  ReleaseWorker();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("background", "request"));
}

TEST_F(WorkerPoolTest, ShutdownEndsEveryWorker) {
  Start(/*workers=*/3);
  EXPECT_THAT(Submit("job", {}).get(), IsOk());
  EXPECT_EQ(device_->streams, 6);
  pool_.reset();
  EXPECT_EQ(device_->streams, 0);
}

TEST_F(WorkerPoolTest, AFailedStartEndsTheWorkersThatHadStarted) {
  device_->max_streams = 3;
  EXPECT_THAT(WorkerPool::Start(platform_, *device_, {3, 8, 0.1}),
              StatusIs(StatusCode::kUnavailable, HasSubstr("device cpu")));
  EXPECT_EQ(device_->streams, 0);
}

}  // namespace
}  // namespace opserve
