// The tuner, the profiler and the choice of a winner. Every timing here is invented.

#include "core/autotune/tuner.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/autotune/cache/peers.h"
#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/profiler.h"
#include "core/autotune/selector.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;
using Policy = Tuner::Policy;

constexpr char kFingerprint[] = "fake cpu";
constexpr char kProblem[] = "copy X=float32[64] -> float32[64]";

// Fails the test if the candidate has no measurement.
Measurement Known(const Timings& timings, size_t candidate) {
  const std::optional<Measurement>& measurement = timings.measurements.at(candidate);
  EXPECT_TRUE(measurement.has_value()) << "candidate " << candidate;
  return measurement.value_or(Measurement{});
}

class FakeDevice : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose) override {
    return allocator_.Allocate(bytes, purpose);
  }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override { return Unimplemented(""); }
  absl::Status Health() const override { return lost ? Internal("gone") : absl::OkStatus(); }

  bool lost = false;

 private:
  DeviceInfo info_{.kind = "cpu", .fingerprint = kFingerprint};
  HostAllocator allocator_{size_t{1} << 24};
};

// Another replica, which holds every lease.
class BusyPeers : public Peers {
 public:
  explicit BusyPeers(std::function<void()> on_request = [] {})
      : on_request_(std::move(on_request)) {}

  std::optional<Lease> TryLease(const std::string& /*device*/, EntryId /*id*/) override {
    on_request_();
    return std::nullopt;
  }
  SharingStats Stats() const override { return {}; }

 private:
  std::function<void()> on_request_;
};

class TunerTest : public ::testing::Test {
 protected:
  Tuner MakeTuner(Policy policy, size_t max_bytes = 1 << 20) {
    return Tuner(shared_, {policy, max_bytes, [this] { return cancelled_; }});
  }

  // Asks for the timings of `keys_`. Measuring gives what `results_` holds.
  absl::StatusOr<Timings> Time(Tuner& tuner) {
    const auto measure =
        [this](std::span<const size_t> missing) -> absl::StatusOr<std::vector<Measurement>> {
      ABSL_RETURN_IF_ERROR(measure_error_);
      std::vector<Measurement> measurements;
      for (const size_t index : missing) {
        Measurement& measurement = measurements.emplace_back(results_.at(keys_[index].id));
        measurement.tactic = keys_[index].id;
        measurement.version = keys_[index].version;
        measured_.push_back(measurement.tactic);
      }
      return measurements;
    };
    return tuner.Time(device_, {kProblem, "copy", keys_, /*bytes=*/1000, measure, banned_});
  }

  absl::StatusOr<Timings> Time(Policy policy) {
    Tuner tuner = MakeTuner(policy);
    return Time(tuner);
  }

  void Store(const std::string& tactic, double seconds, const std::string& problem = kProblem) {
    cache_.Add({{kFingerprint, problem, "copy", {tactic, "1", seconds}}}, 0);
  }

  std::vector<Measurement> Stored() { return cache_.Find(kFingerprint, kProblem).measurements; }

  // The estimated time of the only tactic, or -1 if no problem is near.
  double Estimate(const std::string& problem) {
    const std::vector<Measurement> found = shared_.nearest.Find(kFingerprint, "copy", problem);
    return found.empty() ? -1 : found.front().seconds;
  }

  FakeDevice device_;
  TuningCache cache_{{}, {kFingerprint}};
  SharedTuningState shared_{cache_};
  std::vector<CandidateKey> keys_ = {{"lib/a", "1"}, {"lib/b", "1"}};
  std::vector<CandidateKey> banned_;
  std::map<std::string, Measurement> results_ = {{"lib/a", {.seconds = 2}},
                                                 {"lib/b", {.seconds = 1}}};
  absl::Status measure_error_;
  absl::Status cancelled_;
  std::vector<std::string> measured_;
};

TEST_F(TunerTest, MeasuresANewProblemOnce) {
  const Timings first = Time(Policy::kMeasure).value();
  EXPECT_EQ(first.outcome, LookupOutcome::kNew);
  EXPECT_TRUE(first.complete());
  const Timings second = Time(Policy::kMeasure).value();
  EXPECT_EQ(second.outcome, LookupOutcome::kHit);
  EXPECT_EQ(Known(second, 0).seconds, 2);
  EXPECT_EQ(Known(second, 1).seconds, 1);
  EXPECT_THAT(measured_, ElementsAre("lib/a", "lib/b"));
}

TEST_F(TunerTest, MeasuresOnlyTheTacticWhoseVersionChanged) {
  Store("lib/a", 5);
  Store("lib/b", 7);
  keys_[1].version = "2";
  const Timings timings = Time(Policy::kMeasure).value();
  EXPECT_EQ(timings.outcome, LookupOutcome::kStale);
  EXPECT_THAT(measured_, ElementsAre("lib/b"));
  EXPECT_EQ(Known(timings, 0).seconds, 5);
  EXPECT_EQ(Known(timings, 1).seconds, 1);
  EXPECT_EQ(Stored().size(), 3);
}

TEST_F(TunerTest, CountsAMissAsBannedOnlyIfNoAllowedTacticIsKnown) {
  Store("lib/old", 1);
  banned_ = {{"lib/old", "1"}};
  EXPECT_EQ(Time(Policy::kIgnore).value().outcome, LookupOutcome::kBanned);
  Store("lib/a", 2);
  EXPECT_EQ(Time(Policy::kIgnore).value().outcome, LookupOutcome::kStale);
}

TEST_F(TunerTest, RemembersAFailure) {
  results_["lib/b"].failure = "wrong result";
  ASSERT_THAT(Time(Policy::kMeasure), IsOk());
  EXPECT_EQ(shared_.failures, 1);
  EXPECT_FALSE(Known(Time(Policy::kMeasure).value(), 1).usable());
  EXPECT_EQ(measured_.size(), 2);
}

TEST_F(TunerTest, IgnoresAMiss) {
  Tuner tuner = MakeTuner(Policy::kIgnore);
  EXPECT_FALSE(tuner.CanTime(device_, kProblem));
  EXPECT_FALSE(Time(tuner).value().complete());
  EXPECT_FALSE(tuner.all_measured());
  EXPECT_THAT(measured_, IsEmpty());
  EXPECT_EQ(shared_.backlog.size(), 0);
}

TEST_F(TunerTest, RefusesAMissAndKeepsTheError) {
  Tuner tuner = MakeTuner(Policy::kRefuse);
  EXPECT_THAT(Time(tuner), StatusIs(StatusCode::kAborted));
  ASSERT_THAT(Time(Policy::kMeasure), IsOk());
  EXPECT_THAT(Time(tuner), StatusIs(StatusCode::kAborted));
  EXPECT_THAT(Time(Policy::kRefuse), IsOk());
}

TEST_F(TunerTest, KeepsADeferredProblemInTheBacklogUntilItIsMeasured) {
  Tuner tuner = MakeTuner(Policy::kDefer);
  EXPECT_EQ(Time(tuner).value().outcome, LookupOutcome::kNew);
  EXPECT_EQ(Time(Policy::kDefer).value().outcome, LookupOutcome::kPending);
  EXPECT_EQ(shared_.backlog.size(), 1);
  EXPECT_THAT(measured_, IsEmpty());
  ASSERT_THAT(Time(Policy::kMeasure), IsOk());
  EXPECT_EQ(shared_.backlog.size(), 0);
}

TEST_F(TunerTest, DropsADeferredProblemThatNoPlanNeeds) {
  ASSERT_THAT(Time(Policy::kDefer), IsOk());
  EXPECT_EQ(shared_.backlog.size(), 0);
}

TEST_F(TunerTest, SkipsAMeasurementThatNeedsTooMuchMemory) {
  Tuner tuner = MakeTuner(Policy::kMeasure, /*max_bytes=*/999);
  EXPECT_EQ(Time(tuner).value().outcome, LookupOutcome::kUnmeasured);
  EXPECT_TRUE(tuner.dependencies().short_of_memory);
  measure_error_ = ResourceExhausted("out of memory");
  EXPECT_EQ(Time(Policy::kMeasure).value().outcome, LookupOutcome::kUnmeasured);
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_F(TunerTest, StoresNothingAfterAnErrorOrACancellation) {
  measure_error_ = absl::UnavailableError("busy");
  EXPECT_THAT(Time(Policy::kMeasure), StatusIs(StatusCode::kUnavailable));
  cancelled_ = absl::CancelledError();
  EXPECT_THAT(Time(Policy::kMeasure), StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_F(TunerTest, ExcludesATacticWhenTheDeviceIsLostUnderItTwice) {
  device_.lost = true;
  results_["lib/b"].failure = kDeviceLost;
  EXPECT_THAT(Time(Policy::kMeasure), StatusIs(StatusCode::kUnavailable, HasSubstr("is lost")));
  EXPECT_EQ(Time(Policy::kIgnore).value().measurements[1], std::nullopt);
  EXPECT_THAT(Time(Policy::kMeasure), StatusIs(StatusCode::kUnavailable));
  const Timings timings = Time(Policy::kIgnore).value();
  EXPECT_EQ(timings.measurements[0], std::nullopt);
  EXPECT_EQ(Known(timings, 1).failure, kDeviceLost);
}

TEST_F(TunerTest, DefersWhatAnotherReplicaIsMeasuring) {
  cache_.SetPeers(std::make_unique<BusyPeers>());
  Tuner tuner = MakeTuner(Policy::kMeasureIfFree);
  EXPECT_FALSE(Time(tuner).value().complete());
  EXPECT_EQ(shared_.backlog.size(), 1);
  EXPECT_THAT(measured_, IsEmpty());
}

TEST_F(TunerTest, WaitsForWhatAnotherReplicaIsMeasuring) {
  int requests = 0;
  cache_.SetPeers(std::make_unique<BusyPeers>([&] {
    if (++requests < 2) return;
    Store("lib/a", 8);
    Store("lib/b", 9);
  }));
  EXPECT_EQ(Known(Time(Policy::kMeasure).value(), 1).seconds, 9);
  EXPECT_THAT(measured_, IsEmpty());
}

TEST_F(TunerTest, ScalesTheTimesOfTheNearestShape) {
  Store("lib/a", 1, "copy X=float32[10] -> float32[10]");
  Store("lib/a", 50, "copy X=float32[100] -> float32[100]");
  EXPECT_NEAR(Estimate("copy X=float32[20] -> float32[20]"), 2, 1e-3);
  EXPECT_NEAR(Estimate("copy X=float32[80] -> float32[80]"), 40, 1e-3);
  EXPECT_NEAR(Estimate("copy X=float32[800] -> float32[800]"), 400, 1e-2);
  EXPECT_EQ(Estimate("copy X=float32[900] -> float32[900]"), -1);
}

TEST_F(TunerTest, EstimatesOnlyFromProblemsThatDifferInVariableDimensions) {
  Store("lib/a", 1, "copy X=float32[4] W=const:float32[8] axis=0 -> float32[4]");
  EXPECT_GT(Estimate("copy X=float32[5] W=const:float32[8] axis=0 -> float32[5]"), 0);
  EXPECT_EQ(Estimate("copy X=float32[5] W=const:float32[9] axis=0 -> float32[5]"), -1);
  EXPECT_EQ(Estimate("copy X=float32[5] W=const:float32[8] axis=1 -> float32[5]"), -1);
  EXPECT_EQ(Estimate("copy X=float16[5] W=const:float32[8] axis=0 -> float16[5]"), -1);
  ASSERT_THAT(cache_.Clear(), IsOk());
  EXPECT_EQ(Estimate("copy X=float32[5] W=const:float32[8] axis=0 -> float32[5]"), -1);
}

// Its clock shows whatever the last kernel set it to.
class ScriptedStream : public Stream {
 public:
  absl::Status Upload(const void* host, void* device, size_t bytes) override {
    std::memmove(device, host, bytes);
    return absl::OkStatus();
  }
  absl::Status Download(const void* device, void* host, size_t bytes) override {
    return Upload(device, host, bytes);
  }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override {
    ABSL_RETURN_IF_ERROR(enqueue());
    return seconds;
  }

  double seconds = 0;
};

// Copies its input, and claims to have taken `seconds`.
class ScriptedProvider : public KernelProvider {
 public:
  std::string version() const override { return "1"; }
  bool is_reference() const override { return reference; }
  std::vector<Tactic> ListTactics(const Problem& /*problem*/, Layout layout) const override {
    return {{"scripted/copy", {layout}, {layout}}};
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(
      const Problem& problem, const Tactic& /*tactic*/,
      const PrepareContext& /*context*/) const override {
    return MakeKernel([this, count = problem.output().elements()](const KernelArgs& args) {
      ++runs;
      std::copy_n(args.input<float>(), count, args.output<float>());
      args.output<float>()[1] += error;
      static_cast<ScriptedStream&>(args.stream).seconds = seconds;
      return on_run();
    });
  }

  bool reference = false;
  double seconds = 1;
  float error = 0;
  std::function<absl::Status()> on_run = [] { return absl::OkStatus(); };
  mutable int runs = 0;
};

class ProfilerTest : public ::testing::Test {
 protected:
  ProfilerTest() {
    auto reference = std::make_shared<ScriptedProvider>();
    reference->reference = true;
    platform_.kernels().Add("copy", {Backend::kCpu, Layout::kPlain, DType::kFloat32}, reference);
  }

  absl::StatusOr<std::vector<Measurement>> ProfileAll() {
    const TensorType type{DType::kFloat32, {64}};
    const Problem problem{.schema = &schema_, .inputs = {{"X", type}}, .outputs = {type}};
    std::vector<Candidate> candidates;
    for (const ScriptedProvider& provider : providers_) {
      candidates.push_back(
          {&provider, Backend::kCpu, provider.ListTactics(problem, Layout::kPlain).front()});
    }
    return Profile(problem, candidates,
                   {platform_, {device_, stream_}, {device_, stream_}, cancellation_});
  }

  const OpSchema schema_ = OpSchema("copy").Input("X", "").Output("Out", "");
  Platform platform_{size_t{1} << 24};
  FakeDevice device_;
  ScriptedStream stream_;
  Cancellation cancellation_;
  std::array<ScriptedProvider, 3> providers_;
};

TEST_F(ProfilerTest, FindsTheFastestAndSpendsLessOnASlowCandidate) {
  providers_[1].seconds = 0.9;
  providers_[2].seconds = 5;
  const std::vector<Measurement> measurements = ProfileAll().value();
  EXPECT_EQ(PickTactic(measurements), 1);
  EXPECT_EQ(measurements[2].seconds, 5);
  EXPECT_EQ(providers_[0].runs, providers_[1].runs);
  EXPECT_LT(providers_[2].runs, providers_[1].runs);
}

TEST_F(ProfilerTest, ACandidateThatIsWrongOrFailsCannotWin) {
  providers_[0].seconds = providers_[1].seconds = 0.1;
  providers_[0].error = 1;
  providers_[1].on_run = [] { return Internal("no such instruction"); };
  const std::vector<Measurement> measurements = ProfileAll().value();
  EXPECT_THAT(measurements[0].failure, HasSubstr("wrong result"));
  EXPECT_THAT(measurements[1].failure, HasSubstr("no such instruction"));
  EXPECT_EQ(PickTactic(measurements), 2);
}

TEST_F(ProfilerTest, ALackOfMemoryOrACancellationIsNotTheFaultOfACandidate) {
  providers_[1].on_run = [] { return ResourceExhausted("out of memory"); };
  EXPECT_THAT(ProfileAll(), StatusIs(StatusCode::kResourceExhausted));
  cancellation_.Cancel();
  EXPECT_THAT(ProfileAll(), StatusIs(StatusCode::kCancelled));
}

TEST_F(ProfilerTest, StopsAtTheCandidateThatLosesTheDevice) {
  providers_[1].on_run = [this] {
    device_.lost = true;
    return Internal("illegal address");
  };
  const std::vector<Measurement> measurements = ProfileAll().value();
  EXPECT_TRUE(measurements[0].usable());
  EXPECT_EQ(measurements[1].failure, kDeviceLost);
  EXPECT_EQ(providers_[2].runs, 0);
}

TEST(WinnerTest, SummarizesSamplesByMedianAndInterquartileRange) {
  Measurement measurement;
  Summarize({900, 4, 1, 3, 2}, measurement);
  EXPECT_EQ(measurement.seconds, 3);
  EXPECT_EQ(measurement.spread, 2);
  Summarize({7, 5}, measurement);
  EXPECT_EQ(measurement.seconds, 5);
  EXPECT_EQ(measurement.spread, 0);
}

TEST(WinnerTest, MustBeatTheDefaultByTwoPercentAndByTheMeanSpread) {
  const auto pick = [](double seconds, double spread) {
    return PickTactic(
        std::vector<Measurement>{{.seconds = 100}, {.seconds = seconds, .spread = spread}});
  };
  EXPECT_EQ(pick(98.1, 0), 0);
  EXPECT_EQ(pick(97.9, 0), 1);
  EXPECT_EQ(pick(90, 21), 0);
  EXPECT_EQ(pick(90, 19), 1);
  EXPECT_EQ(PickTactic({}), std::nullopt);
}

}  // namespace
}  // namespace opserve
