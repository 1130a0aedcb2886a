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
using Outcome = Tuner::Outcome;

constexpr char kFingerprint[] = "fake cpu";
constexpr char kProblem[] = "copy X=float32[64] -> float32[64]";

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
  // Completes the entry for `keys_`. Measuring gives what `results_` holds.
  absl::StatusOr<Outcome> Complete(bool blocking = true, size_t max_bytes = 1 << 20) {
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
    return Tuner(timings_, {blocking, max_bytes, [this] { return cancelled_; }})
        .Complete(device_, {kProblem, "copy", keys_, /*bytes=*/1000, measure});
  }

  void Store(const std::string& tactic, double seconds) {
    cache_.Add({{kFingerprint, kProblem, "copy", {tactic, "1", seconds}}}, 0);
  }

  std::vector<Measurement> Stored() { return cache_.Find(kFingerprint, kProblem).measurements; }

  // What binding would find for the candidate. Its tactic is empty if there is nothing.
  Measurement Known(size_t candidate) {
    const TuningCache::Entry entry = timings_.Find(kFingerprint, kProblem);
    const Measurement* const found = keys_[candidate].FindIn(entry.measurements);
    return found == nullptr ? Measurement() : *found;
  }

  LookupOutcome Reason(const std::vector<CandidateKey>& banned = {}) {
    return timings_.ReasonFor(EntryIdOf(kFingerprint, kProblem),
                              MissReason(cache_.Find(kFingerprint, kProblem), keys_, banned));
  }

  FakeDevice device_;
  TuningCache cache_{{}, {kFingerprint}};
  SharedTuningState shared_{cache_};
  TimingLookup timings_{shared_};
  std::vector<CandidateKey> keys_ = {{"lib/a", "1"}, {"lib/b", "1"}};
  std::map<std::string, Measurement> results_ = {{"lib/a", {.seconds = 2}},
                                                 {"lib/b", {.seconds = 1}}};
  absl::Status measure_error_;
  absl::Status cancelled_;
  std::vector<std::string> measured_;
};

TEST_F(TunerTest, MeasuresANewProblemOnce) {
  EXPECT_EQ(Reason(), LookupOutcome::kNew);
  EXPECT_THAT(Complete(), IsOkAndHolds(Outcome::kComplete));
  EXPECT_THAT(Complete(), IsOkAndHolds(Outcome::kComplete));
  EXPECT_EQ(Known(0).seconds, 2);
  EXPECT_EQ(Known(1).seconds, 1);
  EXPECT_THAT(measured_, ElementsAre("lib/a", "lib/b"));
}

TEST_F(TunerTest, MeasuresOnlyTheTacticWhoseVersionChanged) {
  Store("lib/a", 5);
  Store("lib/b", 7);
  keys_[1].version = "2";
  EXPECT_EQ(Reason(), LookupOutcome::kStale);
  ASSERT_THAT(Complete(), IsOk());
  EXPECT_THAT(measured_, ElementsAre("lib/b"));
  EXPECT_EQ(Known(0).seconds, 5);
  EXPECT_EQ(Known(1).seconds, 1);
  EXPECT_EQ(Stored().size(), 3);
}

TEST_F(TunerTest, CountsAMissAsBannedOnlyIfNoAllowedTacticIsKnown) {
  Store("lib/old", 1);
  EXPECT_EQ(Reason({{"lib/old", "1"}}), LookupOutcome::kBanned);
  Store("lib/a", 2);
  EXPECT_EQ(Reason({{"lib/old", "1"}}), LookupOutcome::kStale);
}

TEST_F(TunerTest, RemembersAFailure) {
  results_["lib/b"].failure = "wrong result";
  ASSERT_THAT(Complete(), IsOk());
  ASSERT_THAT(Complete(), IsOk());
  EXPECT_EQ(shared_.failures, 1);
  EXPECT_FALSE(Known(1).usable());
  EXPECT_EQ(measured_.size(), 2);
}

TEST_F(TunerTest, APlanKeepsItsMeasurementsWhenTheCacheLosesThem) {
  ASSERT_THAT(Complete(), IsOk());
  ASSERT_THAT(cache_.Clear(), IsOk());
  EXPECT_EQ(Known(1).seconds, 1);
}

TEST_F(TunerTest, SkipsAMeasurementThatNeedsTooMuchMemory) {
  EXPECT_THAT(Complete(true, /*max_bytes=*/999), IsOkAndHolds(Outcome::kShortOfMemory));
  EXPECT_EQ(Reason(), LookupOutcome::kUnmeasured);
  measure_error_ = ResourceExhausted("out of memory");
  EXPECT_THAT(Complete(), IsOkAndHolds(Outcome::kShortOfMemory));
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_F(TunerTest, StoresNothingAfterAnErrorOrACancellation) {
  measure_error_ = absl::UnavailableError("busy");
  EXPECT_THAT(Complete(), StatusIs(StatusCode::kUnavailable));
  cancelled_ = absl::CancelledError();
  EXPECT_THAT(Complete(), StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_F(TunerTest, ExcludesATacticWhenTheDeviceIsLostUnderItTwice) {
  device_.lost = true;
  results_["lib/b"].failure = kDeviceLost;
  EXPECT_THAT(Complete(), StatusIs(StatusCode::kUnavailable, HasSubstr("is lost")));
  EXPECT_EQ(Known(1).tactic, "");
  EXPECT_THAT(Complete(), StatusIs(StatusCode::kUnavailable));
  EXPECT_EQ(Known(0).tactic, "");
  EXPECT_EQ(Known(1).failure, kDeviceLost);
}

TEST_F(TunerTest, LeavesWhatAnotherReplicaIsMeasuring) {
  cache_.SetPeers(std::make_unique<BusyPeers>());
  EXPECT_THAT(Complete(/*blocking=*/false), IsOkAndHolds(Outcome::kLeased));
  EXPECT_THAT(measured_, IsEmpty());
}

TEST_F(TunerTest, WaitsForWhatAnotherReplicaIsMeasuring) {
  int requests = 0;
  cache_.SetPeers(std::make_unique<BusyPeers>([&] {
    if (++requests < 2) return;
    Store("lib/a", 8);
    Store("lib/b", 9);
  }));
  EXPECT_THAT(Complete(), IsOkAndHolds(Outcome::kComplete));
  EXPECT_EQ(Known(1).seconds, 9);
  EXPECT_THAT(measured_, IsEmpty());
}

TEST(BacklogTest, HoldsAProblemWhileAPlanNeedsItAndUntilItIsMeasured) {
  Backlog backlog;
  const Backlog::Added first = backlog.Add(7);
  EXPECT_TRUE(first.is_new);
  EXPECT_FALSE(backlog.Add(7).is_new);
  backlog.Add(8);
  EXPECT_EQ(backlog.size(), 1);
  backlog.Remove(7);
  EXPECT_EQ(backlog.size(), 0);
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
