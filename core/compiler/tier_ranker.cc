#include "core/compiler/tier_ranker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/compiler/ranking.h"

namespace opserve {
namespace {

// Roughly the time to list and prepare another backend's tactics for one op. A smaller gain does
// not pay for it.
constexpr double kListingSeconds = 2e-3;

double Fastest(const std::vector<KernelOption>& options) {
  double fastest = INFINITY;
  for (const KernelOption& option : options) fastest = std::min(fastest, option.seconds);
  return fastest;
}

double Fastest(const std::vector<Measurement>& measurements) {
  double fastest = INFINITY;
  for (const Measurement& measurement : measurements) {
    if (measurement.usable() && !measurement.untimed())
      fastest = std::min(fastest, measurement.seconds);
  }
  return fastest;
}

// A tactic's id is that of its algorithm, followed by settings in brackets.
bool HasTimedAlgorithmOf(std::string_view id, const std::vector<Measurement>& measurements) {
  const std::string_view algorithm = id.substr(0, id.find('('));
  return std::ranges::any_of(measurements, [&](const Measurement& measurement) {
    return measurement.tactic.starts_with(algorithm);
  });
}

}  // namespace

TierRanker::TierRanker(const KernelQuery& query, const BackendTier& tier,
                       const CompileContext& context)
    : query_(query),
      tier_(tier),
      context_(context),
      device_(context.SiteOf(tier.on_host).device.info()),
      counts_as_lookup_(query.problem.schema->tunable() && !context.reference),
      timings_(counts_as_lookup_ ? context.timings : nullptr),
      verdicts_(tier.on_host ? nullptr : context.verdicts) {
  if (timings_ != nullptr) own_ = timings_->Find(device_.fingerprint, query.text);
  const bool hurried = context.hurried && !query.free.empty();
  // An accelerator's libraries list their tactics quickly, and compile them only when asked to.
  List(/*all_backends=*/!tier.on_host || (!own_.measurements.empty() && !hurried));
}

void TierRanker::Rank(KernelChoices& choices) {
  if (!set_->Allowed().empty()) {
    choices.on_host = tier_.on_host;
    const std::optional<CacheLookup> earlier = choices.lookup;
    RankAllowed(earlier, choices);
    const auto compiles = [](const KernelOption& x) { return x.candidate.tactic.compiles; };
    const auto is_ready = [](const Candidate* x) { return !x->tactic.compiles; };
    // The request runs a precompiled tactic, and background tuning compiles the better one.
    if (context_.hurried && timings_ != nullptr && std::ranges::any_of(choices.options, compiles) &&
        std::ranges::any_of(Trusted(), is_ready)) {
      precompiled_only_ = true;
      choices.options.clear();
      RankAllowed(earlier, choices);
      if (choices.lookup) choices.lookup->partial = true;
    }
  }
  choices.any_failed |= std::ranges::count(failed_, true) > 0;
  choices.any_excluded |= context_.has_rules() && !set_->ExcludingRules().empty();
}

// `earlier` is the lookup of an earlier tier, whose tactics have all failed.
void TierRanker::RankAllowed(const std::optional<CacheLookup>& earlier, KernelChoices& choices) {
  if (timings_ != nullptr) {
    CacheLookup lookup = RankByCache(choices);
    if (earlier) lookup.sources.push_back(earlier->entry);
    choices.lookup = std::move(lookup);
  } else if (counts_as_lookup_) {
    choices.lookup = {.outcome = LookupOutcome::kOff};
  }
  choices.estimated = choices.options.empty();
  if (choices.estimated) choices.options = RankByDefault(query_.problem, Trusted(), device_);
}

CacheLookup TierRanker::RankByCache(KernelChoices& choices) {
  CacheLookup lookup{.entry = EntryIdOf(device_.fingerprint, query_.text)};
  const bool has_own = !own_.measurements.empty();
  if (has_own && RankByOwnEntry(choices)) {
    lookup.partial = !set_->has_all_backends();
    lookup.untimed = std::ranges::any_of(own_.measurements, &Measurement::untimed);
    return lookup;
  }
  LookupOutcome reason = MissReasonOf(own_);
  const ShapeIndex::Result near =
      timings_->state().shapes.Find(device_.fingerprint, query_.problem, query_.text, query_.free);
  if (context_.has_rules() && !has_own && !near.neighbors.empty() && near.neighbors[0].covers) {
    covering_ = near.neighbors[0].problem;
    List(set_->has_all_backends());
  }
  for (const ShapeIndex::Neighbor& neighbor : near.neighbors) {
    if (!choices.options.empty() || Runnable().empty()) break;
    const TuningCache::Entry entry = timings_->Find(device_.fingerprint, neighbor.problem);
    const bool applies = RankByNeighbor(neighbor, entry, choices);
    if (applies && neighbor.covers && !has_own) {
      lookup.sources = {EntryIdOf(device_.fingerprint, neighbor.problem)};
      lookup.by_range = true;
      lookup.untimed = std::ranges::any_of(entry.measurements, &Measurement::untimed);
      return lookup;
    }
    if (applies || !neighbor.covers) break;
    if (reason == LookupOutcome::kNew) reason = MissReasonOf(entry);
  }
  if (choices.options.empty() && !has_own && !Runnable().empty()) RankByLikeDevices(choices);
  lookup.outcome = timings_->ReasonFor(lookup.entry, reason);
  lookup.range = near.range;
  lookup.bytes_to_measure = BytesToMeasure(query_.problem, set_->Allowed().size());
  return lookup;
}

void TierRanker::RankByLikeDevices(KernelChoices& choices) {
  for (const std::string& device : timings_->state().cache.DevicesLike(device_.fingerprint)) {
    std::vector<ShapeIndex::Neighbor> near =
        timings_->state().shapes.Find(device, query_.problem, query_.text, query_.free).neighbors;
    near.insert(near.begin(), {query_.text, /*scale=*/1, /*covers=*/true});
    for (ShapeIndex::Neighbor& neighbor : near) {
      // Its times are no more than a guess, as those of a distant shape are.
      if (!std::exchange(neighbor.covers, false)) break;
      if (RankByNeighbor(neighbor, timings_->Find(device, neighbor.problem), choices)) return;
    }
  }
}

// Returns whether the entry has every candidate that may run.
bool TierRanker::RankByOwnEntry(KernelChoices& choices) {
  while (true) {
    bool complete = true;
    for (const size_t index : set_->Allowed()) {
      const Measurement* const found = KeyOf(set_->candidates()[index]).FindIn(own_.measurements);
      complete = complete && found != nullptr;
      if (found != nullptr && !found->usable()) failed_[index] = true;
    }
    choices.options = RankBy(own_.measurements);
    if (ListAllIfWorthIt(choices.options, own_.measurements)) continue;
    if (!choices.options.empty() || !set_->ApplyRules(failed_)) return complete;
  }
}

// Returns whether the entry has timed any of the candidates. Even then, `choices` gets no options
// if the default is the better guess.
bool TierRanker::RankByNeighbor(const ShapeIndex::Neighbor& neighbor,
                                const TuningCache::Entry& entry, KernelChoices& choices) {
  std::vector<Measurement> measurements = entry.measurements;
  const Measurement* const of_default = KeyOf(*Runnable().front()).FindIn(entry.measurements);
  if (of_default != nullptr && of_default->untimed()) return true;
  for (Measurement& measurement : measurements) {
    if (measurement.untimed()) continue;
    measurement.seconds *= neighbor.scale;
    measurement.spread *= neighbor.scale;
  }
  if (std::isinf(Fastest(measurements))) return false;
  std::vector<KernelOption> options = RankBy(measurements);
  if (ListAllIfWorthIt(options, measurements)) options = RankBy(measurements);
  if (options.empty()) return false;
  // If the default tactic has no time on the other shape, the two shapes may share only slow
  // tactics. The default is then the safer choice.
  const bool comparable = of_default != nullptr;
  choices.timed_on = neighbor.problem;
  if (!comparable && Fastest(options) > Fastest(measurements)) return true;
  if (!neighbor.covers) {
    // Nor does a distant shape say anything against an algorithm that it was too small for.
    if (!HasTimedAlgorithmOf(Runnable().front()->tactic.id, measurements)) return true;
    for (KernelOption& option : options) option = {option.candidate, option.seconds};
  }
  choices.options = std::move(options);
  return true;
}

// Lists the other backends too, if one of them is much faster than `options`, or if the preferred
// backend has failed. Returns whether it did.
bool TierRanker::ListAllIfWorthIt(const std::vector<KernelOption>& options,
                                  const std::vector<Measurement>& measurements) {
  if (set_->has_all_backends()) return false;
  const auto has_failed = [&](const Candidate& candidate) {
    const Measurement* const found = KeyOf(candidate).FindIn(measurements);
    return found != nullptr && !found->usable();
  };
  const double best = Fastest(measurements);
  if (options.empty()
          ? best <= kListingSeconds && std::ranges::none_of(set_->candidates(), has_failed)
          : Fastest(options) - best <= kListingSeconds) {
    return false;
  }
  List(/*all_backends=*/true);
  return true;
}

void TierRanker::List(bool all_backends) {
  // The preferred backend's candidates stay first, which keeps the indices of `failed_` valid.
  set_ = std::make_unique<CandidateSet>(query_.problem, tier_, all_backends, context_, covering_);
  failed_.resize(set_->candidates().size());
  for (size_t i = 0; verdicts_ != nullptr && i < failed_.size(); ++i) {
    if (verdicts_->IsExcluded(context_.site.device, query_.text, set_->candidates()[i])) {
      failed_[i] = true;
    }
  }
  if (std::ranges::count(failed_, true) > 0) set_->ApplyRules(failed_);
}

std::vector<Candidate> TierRanker::Allowed() {
  if (!set_->has_all_backends()) List(/*all_backends=*/true);
  std::vector<Candidate> allowed;
  for (const size_t index : set_->Allowed()) allowed.push_back(set_->candidates()[index]);
  return allowed;
}

std::vector<KernelOption> TierRanker::RankBy(const std::vector<Measurement>& measurements) const {
  std::vector<TimedCandidate> timed;
  for (const Candidate* const candidate : Runnable()) {
    const Measurement* const found = KeyOf(*candidate).FindIn(measurements);
    if (found == nullptr) continue;
    // Without the default's time, nothing is known to beat it.
    if (found->untimed() && timed.empty()) return {};
    if (!found->untimed()) timed.push_back({candidate, *found});
  }
  return RankByTime(timed);
}

// The candidates that the rules allow and that are not known to fail.
std::vector<const Candidate*> TierRanker::Runnable() const {
  std::vector<const Candidate*> runnable;
  for (const size_t index : set_->Allowed()) {
    const Candidate& candidate = set_->candidates()[index];
    if (!failed_[index] && !(precompiled_only_ && candidate.tactic.compiles)) {
      runnable.push_back(&candidate);
    }
  }
  return runnable;
}

// Those of them that may run without a measurement. An engine that has been wrong once may not.
std::vector<const Candidate*> TierRanker::Trusted() const {
  std::vector<const Candidate*> trusted = Runnable();
  std::erase_if(trusted, [this](const Candidate* candidate) {
    return verdicts_ != nullptr && !candidate->tactic.engine.empty() &&
           verdicts_->Passed(context_.site.device, query_.problem, *candidate) == false;
  });
  return trusted;
}

LookupOutcome TierRanker::MissReasonOf(const TuningCache::Entry& entry) const {
  std::vector<CandidateKey> allowed;
  std::vector<CandidateKey> banned;
  for (size_t i = 0; !entry.measurements.empty() && i < set_->candidates().size(); ++i) {
    (set_->exclusion(i) == nullptr ? allowed : banned).push_back(KeyOf(set_->candidates()[i]));
  }
  return MissReason(entry, allowed, banned);
}

}  // namespace opserve
