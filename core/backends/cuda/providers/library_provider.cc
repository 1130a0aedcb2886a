#include "core/backends/cuda/providers/library_provider.h"

#include <algorithm>
#include <utility>

#include "core/base/lru_cache.h"

namespace opserve::cuda {
namespace {

constexpr int kRevision = 2;
// Guesses at what a library keeps for an option, and so how many are remembered.
constexpr size_t kOptionBytes = size_t{32} << 10;
constexpr size_t kMemoryBytes = size_t{256} << 20;

class LibraryProvider : public KernelProvider {
 public:
  LibraryProvider(Toolbox toolbox, Library library, OptionLister list, bool fuses)
      : toolbox_(std::move(toolbox)),
        version_(absl::StrCat(library == Library::kCudnn ? toolbox_.libraries->cudnn_version()
                                                         : toolbox_.libraries->cublas_version(),
                              "+", kRevision, toolbox_.own.version())),
        list_(list),
        fuses_(fuses) {}

  std::string version() const override { return version_; }

  std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const override {
    std::vector<Tactic> tactics;
    const std::shared_ptr<const std::vector<Option>> options = OptionsFor(problem, layout);
    for (const Option& option : *options) tactics.push_back(option.tactic);
    return tactics;
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem, const Tactic& tactic,
                                                  const PrepareContext& context) const override {
    const std::shared_ptr<const std::vector<Option>> options =
        OptionsFor(problem, tactic.outputs[0]);
    const auto found = std::ranges::find_if(
        *options, [&](const Option& option) { return option.tactic.id == tactic.id; });
    if (found == options->end()) return Internal("the library no longer offers ", tactic.id);
    auto sequence = std::make_unique<Sequence>();
    ABSL_RETURN_IF_ERROR(found->prepare(problem, context, *sequence));
    return sequence;
  }

  bool CanFuse(const Problem& problem) const override {
    return fuses_ && HasEpilogue(problem, Layout::kPlain);
  }

 private:
  bool HasEpilogue(const Problem& problem, Layout layout) const {
    return toolbox_.own.HasSteps(problem, StepsOf(problem), problem.output().WithLayout(layout));
  }

  std::shared_ptr<const std::vector<Option>> OptionsFor(const Problem& problem,
                                                        Layout layout) const {
    auto options = std::make_shared<std::vector<Option>>();
    if (layout != Layout::kPlain && layout != Layout::kChannelsLast) return options;
    std::string key =
        absl::StrCat(toolbox_.libraries->current_gpu(), " ", Name(layout), " ", ToString(problem));
    if (auto known = known_.Find(key)) return known;
    if (HasEpilogue(problem, layout)) *options = list_(problem, layout, toolbox_);
    // Without tuning the first one is taken unseen, so it must be one that builds.
    const auto unproven = std::ranges::stable_partition(*options, &Option::proven);
    if (unproven.size() == options->size()) options->clear();
    // A library that is short of memory offers nothing, but only for now.
    if (!options->empty()) known_.Insert(std::move(key), options, options->size() * kOptionBytes);
    return options;
  }

  Toolbox toolbox_;
  std::string version_;
  OptionLister list_;
  bool fuses_;
  mutable LruCache<const std::vector<Option>> known_{kMemoryBytes};
};

}  // namespace

std::shared_ptr<KernelProvider> MakeLibraryProvider(Toolbox toolbox, Library library,
                                                    OptionLister list, bool fuses) {
  return std::make_shared<LibraryProvider>(std::move(toolbox), library, list, fuses);
}

}  // namespace opserve::cuda
