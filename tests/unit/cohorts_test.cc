#include "core/runtime/cohorts.h"

#include <deque>

#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;
using Milliseconds = std::chrono::milliseconds;

class CohortsTest : public ::testing::Test {
 protected:
  static Job::Clock::time_point At(int milliseconds) {
    return Job::Clock::time_point(Milliseconds(milliseconds));
  }

  Job* NewJob(BatchOffer& offer) {
    Job& job = jobs_.emplace_back(not_cancelled_);
    job.demand = {.seconds = 0.01, .offer = &offer};
    return &job;
  }

  // Returns the jobs that may start once one more has come.
  std::vector<Job*> Arrive(int milliseconds) {
    Job* const job = delayed_.emplace_back(NewJob(offer_));
    job->due = cohorts_.Arrive(*job, running_, At(milliseconds));
    return Ready(milliseconds);
  }

  std::vector<Job*> Ready(int milliseconds) const {
    return cohorts_.Ready(delayed_, running_, offer_, At(milliseconds));
  }

  void Depart(int callers, int milliseconds) {
    running_.clear();
    for (int i = 0; i < callers; ++i) cohorts_.Depart(offer_, Milliseconds(10), At(milliseconds));
  }

  const Cancellation not_cancelled_;
  const BatchingOptions no_settings_;
  BatchOffer offer_{.key = "a", .settings = &no_settings_, .size = 1, .recurs = true};
  std::deque<Job> jobs_;
  std::vector<Job*> delayed_;
  std::vector<Job*> running_;
  Cohorts cohorts_;
};

TEST_F(CohortsTest, ALoneCallerNeverWaits) {
  Depart(1, 10);
  EXPECT_THAT(Arrive(11), SizeIs(1));
}

TEST_F(CohortsTest, CallersWaitForTheLastOfTheirBatch) {
  Depart(3, 10);
  EXPECT_THAT(Arrive(11), IsEmpty());
  EXPECT_THAT(Arrive(12), IsEmpty());
  EXPECT_THAT(Arrive(13), SizeIs(3));
}

TEST_F(CohortsTest, ACallerThatLeavesCostsTheOthersOneRun) {
  Depart(2, 10);
  EXPECT_THAT(Arrive(11), IsEmpty());
  EXPECT_THAT(Ready(19), IsEmpty());
  EXPECT_THAT(Ready(20), SizeIs(1));
}

TEST_F(CohortsTest, ANewCallerJoinsThoseThatAreRunning) {
  running_ = {NewJob(offer_)};
  EXPECT_THAT(Arrive(5), IsEmpty());
  EXPECT_THAT(Ready(45), SizeIs(1));
  Depart(1, 10);
  EXPECT_THAT(Arrive(11), SizeIs(2));
}

TEST_F(CohortsTest, AnotherSegmentHoldsNobodyUp) {
  BatchOffer other = offer_;
  other.key = "b";
  cohorts_.Depart(other, Milliseconds(10), At(0));
  running_ = {NewJob(other)};
  EXPECT_THAT(Arrive(1), SizeIs(1));
}

TEST_F(CohortsTest, EnoughCallersStartWithoutTheRest) {
  Depart(40, 10);
  for (int i = 1; i < BatchOffer::kCheapUses; ++i) EXPECT_THAT(Arrive(11), IsEmpty());
  EXPECT_THAT(Arrive(11), SizeIs(BatchOffer::kCheapUses));
}

}  // namespace
}  // namespace opserve
