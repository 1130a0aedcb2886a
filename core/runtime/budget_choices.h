#ifndef OPSERVE_CORE_RUNTIME_BUDGET_CHOICES_H_
#define OPSERVE_CORE_RUNTIME_BUDGET_CHOICES_H_

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "core/autotune/cache/tuning_cache.h"
#include "core/compiler/model.h"
#include "core/compiler/rounding.h"

namespace opserve {

// How a model computes under an error budget, and what that gave on the samples.
struct BudgetChoice {
  bool is_exact() const { return precision == Precision::kFloat32 && ops.empty(); }

  Precision precision = Precision::kFloat32;  // For a GPU.
  ApproximateOps ops;                         // For the CPU.
  double error = 0;
  double seconds = 0;
  double exact_seconds = 0;

  // BudgetChoices sets these.
  std::shared_ptr<const Rounding> rounding;
  CacheRow row;  // The one that stands for the choice as a whole.
};

// Keeps the choices as entries of the autotune cache, in the family "budget". Thread-safe.
class BudgetChoices {
 public:
  // A variant of a model has the model's key, since its outputs are some of the model's.
  struct Key {
    Key(const Model& model, const DeviceInfo& device, double max_error);

    auto operator<=>(const Key&) const = default;

    std::string device;
    std::string handle;
    double max_error;
  };

  explicit BudgetChoices(TuningCache& cache) : cache_(cache) {}

  // Returns null if there is none, or if it has been withdrawn.
  std::shared_ptr<const BudgetChoice> Find(const Key& key);

  // Replaces the choices that the key has had.
  void Put(const Key& key, const BudgetChoice& choice);

  // No replica uses the choice any more.
  void Withdraw(const BudgetChoice& choice, const std::string& reason);

 private:
  struct Known {
    uint64_t generation;
    EntryId entry;
    std::shared_ptr<const BudgetChoice> choice;
  };

  TuningCache& cache_;
  std::mutex mutex_;
  std::map<Key, Known> known_;
  std::set<std::string> withdrawn_;  // Their versions, for a cache that cannot record that.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BUDGET_CHOICES_H_
