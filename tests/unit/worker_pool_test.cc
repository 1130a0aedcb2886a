#include "core/runtime/worker_pool.h"

#include <array>
#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "absl/synchronization/notification.h"
#include "core/runtime/background_slots.h"
#include "core/runtime/worker_lease.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;

constexpr int kThreads = 8;
constexpr size_t kMemory = 1 << 20;

// A stream that does no work. Each worker creates two.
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

  void AttachThread() override { SetMaxThreads(kThreads); }

  std::atomic<int> streams = 0;
  int max_streams = 100;

 private:
  const DeviceInfo info_{.kind = "cpu"};
};

// The tests order their threads by signals, and never by how long something takes.
class WorkerPoolTest : public ::testing::Test {
 protected:
  struct JobOptions {
    WorkerLease::Options lease;
    Demand demand;
    const Cancellation* cancellation = nullptr;
  };

  void SetUp() override {
    auto device = std::make_unique<StreamCountingDevice>();
    device_ = device.get();
    ASSERT_THAT(platform_.AddDevice(std::move(device)), IsOk());
  }

  void Start(WorkerPool::Options options = {}) {
    pool_ = WorkerPool::Start(platform_, *device_, options).value();
  }

  // A lease for the test's own thread, with a worker.
  std::unique_ptr<WorkerLease> Occupy(const WorkerLease::Options& options = {},
                                      Demand demand = {}) {
    auto lease = std::make_unique<WorkerLease>(*pool_, not_cancelled_, no_poll_, options);
    EXPECT_THAT(lease->Acquire(demand), IsOk());
    return lease;
  }

  // Submits a job that logs its name, and returns once the job is queued or done. The pool polls
  // only after it has queued a job, so the first poll is the sign.
  std::future<absl::Status> Submit(const std::string& name, JobOptions options) {
    const auto queued = std::make_shared<absl::Notification>();
    std::future<absl::Status> result = std::async(std::launch::async, [=, this] {
      const std::function<void()> poll = [&] {
        if (!queued->HasBeenNotified()) queued->Notify();
      };
      WorkerLease lease(*pool_, options.cancellation ? *options.cancellation : not_cancelled_, poll,
                        options.lease);
      absl::Status status = lease.Acquire(options.demand);
      if (lease.held()) AddToLog(name);
      lease.Release();
      poll();
      return status;
    });
    queued->WaitForNotification();
    return result;
  }

  void AddToLog(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    log_.push_back(name);
  }

  Strings Log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  Platform platform_{kMemory};
  StreamCountingDevice* device_ = nullptr;
  std::unique_ptr<WorkerPool> pool_;
  const Cancellation not_cancelled_;

 private:
  const std::function<void()> no_poll_ = [] {};
  std::mutex mutex_;
  Strings log_;
};

TEST_F(WorkerPoolTest, ThreadsFollowTheNumberOfRunningJobs) {
  Start({.workers = kThreads, .shared_threads = kThreads});
  const auto first = Occupy();
  EXPECT_EQ(TeamShares(), 8);
  auto second = Occupy();
  auto third = Occupy();
  EXPECT_EQ(TeamShares(), 2);
  EXPECT_THAT(first->Yield(), IsOk());
  EXPECT_EQ(TeamShares(), 3);
  third.reset();
  second.reset();
  EXPECT_THAT(first->Yield(), IsOk());
  EXPECT_EQ(TeamShares(), 8);
}

TEST_F(WorkerPoolTest, FixedWorkersAndDeterministicJobsKeepTheirShares) {
  for (const bool fixed : {true, false}) {
    Start({.workers = 2, .shared_threads = fixed ? std::nullopt : std::optional(kThreads)});
    const auto first = Occupy();
    const auto second = Occupy({.deterministic = !fixed});
    EXPECT_EQ(TeamShares(), kThreads);
  }
}

TEST_F(WorkerPoolTest, JobsOfOneModelRunInOrderOfPriorityAndThenOfArrival) {
  Start();
  auto occupier = Occupy();
  std::array jobs = {Submit("low", {{.priority = 2}}), Submit("1", {{.priority = 1}}),
                     Submit("2", {{.priority = 1}})};
  occupier.reset();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("1", "2", "low"));
}

TEST_F(WorkerPoolTest, ARunningJobPausesForAShorterOneButNotForItsLike) {
  Start();
  auto occupier = Occupy({}, {.seconds = 10});
  std::array jobs = {Submit("long", {.demand = {.seconds = 10}}), Submit("short", {})};
  EXPECT_THAT(occupier->Yield(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("short"));
  occupier.reset();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
}

TEST_F(WorkerPoolTest, AJobThatNeedsAllWorkersKeepsLaterJobsOffTheFreeOnes) {
  Start({.workers = 2});
  auto occupier = Occupy();
  std::array jobs = {Submit("both", {.demand = {.workers = 2}}), Submit("one", {})};
  EXPECT_THAT(Log(), IsEmpty());
  occupier.reset();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("both", "one"));
}

TEST_F(WorkerPoolTest, AJobWaitsForMemoryThatAnotherHoldsAndTinyOnesPassIt) {
  Start({.workers = 2});
  const Demand large = {.bytes = kMemory * 3 / 5};
  auto occupier = Occupy({}, large);
  std::array jobs = {Submit("large", {.demand = large}), Submit("tiny", {.demand = {.bytes = 64}})};
  EXPECT_THAT(Log(), ElementsAre("tiny"));
  occupier.reset();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
}

TEST_F(WorkerPoolTest, AFreedWorkerTakesTheWaitingJobsWithAMatchingOfferAsFarAsTheyFit) {
  Start();
  const BatchingOptions no_settings;
  std::array offers = {BatchOffer{"a", &no_settings, 10, 30}, BatchOffer{"b", &no_settings, 10, 30},
                       BatchOffer{"a", &no_settings, 15, 30},
                       BatchOffer{"a", &no_settings, 10, 30}};
  auto occupier = Occupy();
  std::vector<std::future<absl::Status>> jobs;
  for (BatchOffer& offer : offers) {
    jobs.push_back(Submit(absl::StrCat(jobs.size()), {.demand = {.offer = &offer}}));
  }
  occupier.reset();
  for (auto& job : jobs) EXPECT_THAT(job.get(), IsOk());
  // The third is the first's follower, and so never gets a worker.
  EXPECT_THAT(Log(), ElementsAre("0", "1", "3"));
}

TEST_F(WorkerPoolTest, AFullQueueRefusesUntilATicketIsReleased) {
  Admission admission(/*workers=*/2, /*max_queue=*/1);
  std::array tickets = {admission.Admit(0).value(), admission.Admit(0).value(),
                        admission.Admit(0).value()};
  const absl::Status refusal = admission.Admit(0).status();
  EXPECT_THAT(refusal, StatusIs(StatusCode::kResourceExhausted, HasSubstr("--max-queue")));
  EXPECT_TRUE(IsQueueFull(refusal));
  tickets[0].reset();
  EXPECT_THAT(admission.Admit(0), IsOk());
}

TEST_F(WorkerPoolTest, AFloodForOneModelLeavesASparePlaceForAnother) {
  Admission admission(/*workers=*/1, /*max_queue=*/8);
  std::vector<Ticket> tickets(9);
  for (Ticket& ticket : tickets) ticket = admission.Admit(1).value();
  EXPECT_THAT(admission.Admit(1), StatusIs(StatusCode::kResourceExhausted));
  const absl::StatusOr<Ticket> spare = admission.Admit(2);
  EXPECT_THAT(spare, IsOk());
  EXPECT_THAT(admission.Admit(3), StatusIs(StatusCode::kResourceExhausted));
}

TEST_F(WorkerPoolTest, LoadTellsQueuedRequestsFromRunningOnes) {
  Start();
  std::vector<Ticket> tickets(3);
  for (Ticket& ticket : tickets) ticket = pool_->admission().Admit(0).value();
  auto occupier = Occupy();
  EXPECT_EQ(pool_->load().queued, 2);
  EXPECT_EQ(pool_->load().running, 1);
  occupier.reset();
  tickets.clear();
  EXPECT_EQ(pool_->load().queued, 0);
  EXPECT_EQ(pool_->load().running, 0);
  EXPECT_EQ(pool_->load().arrivals, 3);
}

TEST_F(WorkerPoolTest, ACancelledOrTimedOutJobLeavesTheQueueWithoutWaitingForAWorker) {
  Start();
  auto occupier = Occupy();
  Cancellation cancellation;
  auto cancelled = Submit("cancelled", {.cancellation = &cancellation});
  auto late =
      Submit("late", {{.start_by = WorkerLease::Clock::now() + std::chrono::milliseconds(5)}});
  auto next = Submit("next", {});
  cancellation.Cancel();
  EXPECT_THAT(cancelled.get(), StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(late.get(), StatusIs(StatusCode::kUnavailable, HasSubstr("timeout expired")));
  occupier.reset();
  EXPECT_THAT(next.get(), IsOk());
  EXPECT_THAT(Log(), ElementsAre("next"));
}

TEST_F(WorkerPoolTest, AJobPastItsDeadlineNeverStarts) {
  Start();
  const Cancellation expired(Cancellation::Clock::now() - std::chrono::seconds(1));
  EXPECT_THAT(Submit("late", {.cancellation = &expired}).get(),
              StatusIs(StatusCode::kDeadlineExceeded));
  EXPECT_THAT(Log(), IsEmpty());
}

TEST_F(WorkerPoolTest, BackgroundWorkWaitsUntilNoRequestIsAdmittedUnlessItAsksForSlots) {
  Start();
  BackgroundSlots slots(*pool_, /*share=*/0.1);
  const auto work = [this](Worker&) {
    AddToLog("background");
    return absl::OkStatus();
  };
  for (const bool asks : {false, true}) {
    Ticket admission = pool_->admission().Admit(0).value();
    const Ticket request = asks ? slots.Request() : nullptr;
    auto background =
        std::async(std::launch::async, [&] { return slots.Execute(work, not_cancelled_, {}); });
    const auto is_done = [&] {
      return background.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready;
    };
    for (int i = 0; asks ? !is_done() : i < 5; ++i) {
      Occupy();
      EXPECT_TRUE(asks || !is_done());
    }
    admission.reset();
    EXPECT_THAT(background.get(), IsOk());
  }
  EXPECT_THAT(Log(), ElementsAre("background", "background"));
}

TEST_F(WorkerPoolTest, AFailedStartEndsTheWorkersThatHadStarted) {
  device_->max_streams = 3;
  EXPECT_THAT(WorkerPool::Start(platform_, *device_, {.workers = 3}),
              StatusIs(StatusCode::kUnavailable, HasSubstr("device cpu")));
  EXPECT_EQ(device_->streams, 0);
}

TEST_F(WorkerPoolTest, RandomJobsNeverExceedTheWorkersAndAllEnd) {
  constexpr int kWorkers = 3;
  Start({.workers = kWorkers, .shared_threads = kThreads});
  std::atomic<int> busy = 0;
  const auto client = [&](int seed) {
    std::mt19937 random(seed);
    const BatchingOptions settings{.max_batch_size = 3, .max_delay_seconds = 1e-4};
    const std::function<void()> poll = [] {};
    for (int request = 0; request < 100; ++request) {
      Cancellation cancellation;
      WorkerLease lease(*pool_, cancellation, poll, {random() % 3, random() % 2});
      BatchOffer offer{"key", &settings, 1, 3, true, random() % 2 == 0};
      const Demand demand{random() % 9 == 0 ? kWorkers : 1, static_cast<double>(random() % 3),
                          random() % kMemory / 2, random() % 2 == 0 ? &offer : nullptr};
      ASSERT_THAT(lease.Acquire(demand), IsOk());
      for (int step = 0; lease.held() && step < 5; ++step) {
        EXPECT_LE(busy += demand.workers, kWorkers);
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 100));
        busy -= demand.workers;
        if (random() % 20 == 0) cancellation.Cancel();
        if (!lease.Yield().ok()) break;
      }
      lease.Release();
    }
  };
  std::vector<std::jthread> clients;
  for (int seed = 0; seed < 12; ++seed) clients.emplace_back(client, seed);
  clients.clear();
  EXPECT_EQ(pool_->load().running, 0);
  EXPECT_FALSE(pool_->is_busy());
}

}  // namespace
}  // namespace opserve
