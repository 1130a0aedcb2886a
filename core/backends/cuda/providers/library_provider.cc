#include "core/backends/cuda/providers/library_provider.h"

#include <algorithm>
#include <utility>

#include "core/base/lru_cache.h"

namespace opserve::cuda {
namespace {

constexpr int kRevision = 2;
// An estimate of the memory that a library holds for each tactic, and the bound on the cache of
// them.
constexpr size_t kBytesPerTactic = size_t{32} << 10;
constexpr size_t kMemoryBytes = size_t{256} << 20;

class LibraryProvider : public KernelProvider {
 public:
  LibraryProvider(TacticResources resources, Library library, TacticLister list, bool fuses)
      : resources_(std::move(resources)),
        version_(absl::StrCat(library == Library::kCudnn ? resources_.libraries->cudnn_version()
                                                         : resources_.libraries->cublas_version(),
                              "+", kRevision, resources_.native.version())),
        list_(list),
        fuses_(fuses) {}

  std::string version() const override { return version_; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    const std::shared_ptr<const std::vector<LibraryTactic>> listed = TacticsFor(problem, layout);
    for (const LibraryTactic& entry : *listed) tactics.push_back(entry.tactic);
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    const std::shared_ptr<const std::vector<LibraryTactic>> listed =
        TacticsFor(problem, tactic.outputs[0]);
    const auto found = std::ranges::find_if(
        *listed, [&](const LibraryTactic& entry) { return entry.tactic.id == tactic.id; });
    if (found == listed->end()) return Internal("the library no longer offers ", tactic.id);
    auto sequence = std::make_unique<Sequence>();
    ABSL_RETURN_IF_ERROR(found->prepare(problem, context, *sequence));
    return sequence;
  }

  bool CanFuse(const Problem& problem) const override {
    return fuses_ && HasEpilogue(problem, Layout::kPlain);
  }

 private:
  bool HasEpilogue(const Problem& problem, Layout layout) const {
    return resources_.native.HasSteps(problem, StepsOf(problem),
                                      problem.output().WithLayout(layout));
  }

  std::shared_ptr<const std::vector<LibraryTactic>> TacticsFor(const Problem& problem,
                                                               Layout layout) const {
    auto tactics = std::make_shared<std::vector<LibraryTactic>>();
    if (layout != Layout::kPlain && layout != Layout::kChannelsLast) return tactics;
    std::string key = absl::StrCat(resources_.libraries->current_gpu(), " ", Name(layout), " ",
                                   ToString(problem));
    if (auto known = known_.Find(key)) return known;
    if (HasEpilogue(problem, layout)) *tactics = list_(problem, layout, resources_);
    // The first is the default, for which a request should not have to wait.
    std::ranges::stable_partition(*tactics,
                                  [](const LibraryTactic& x) { return !x.tactic.compiles; });
    // Do not cache an empty list: the library may only have been short of memory.
    if (!tactics->empty())
      known_.Insert(std::move(key), tactics, tactics->size() * kBytesPerTactic);
    return tactics;
  }

  TacticResources resources_;
  std::string version_;
  TacticLister list_;
  bool fuses_;
  mutable LruCache<const std::vector<LibraryTactic>> known_{kMemoryBytes};
};

}  // namespace

Tactic TacticOf(const Algorithm& algorithm, std::string_view family, std::string_view variant,
                std::string_view fused, const Problem& problem, Layout layout) {
  const std::string start = absl::StrCat(family, "(", variant, variant.empty() ? "" : ",");
  Tactic tactic = TacticInLayout(absl::StrCat(start, algorithm.settings, ")"), problem, layout);
  tactic.engine = absl::StrCat(start, algorithm.engine(), ")", fused);
  tactic.compiles = algorithm.compiles;
  return tactic;
}

std::shared_ptr<KernelProvider> MakeLibraryProvider(TacticResources resources, Library library,
                                                    TacticLister list, bool fuses) {
  return std::make_shared<LibraryProvider>(std::move(resources), library, list, fuses);
}

}  // namespace opserve::cuda
