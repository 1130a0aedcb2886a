#ifndef OPSERVE_SERVER_MODELS_UNNAMED_LOADS_H_
#define OPSERVE_SERVER_MODELS_UNNAMED_LOADS_H_

#include <chrono>
#include <string>
#include <vector>

#include "server/models/loaded_model.h"

namespace opserve {

// The loads of one model that gave it no name, counted for each holder. Those that named no holder
// count as the holder "". Not thread-safe.
class UnnamedLoads {
 public:
  using Clock = std::chrono::steady_clock;

  void Add(const std::string& holder, LoadedModel loaded);

  // Each undoes one load, and returns false if there is none.
  bool Undo(const std::string& holder);
  bool UndoOldest();

  // Undoes the loads that no call has used since `limit`, and returns their holders.
  std::vector<std::string> Expire(Clock::time_point limit);

  bool empty() const { return holders_.empty(); }
  bool Has(const std::string& holder) const { return !holder.empty() && Find(holder) != nullptr; }
  bool all_batched() const;

  // The settings of the holder's latest load, or else of anybody's. There must be one.
  const LoadedModel& SettingsFor(const std::string& holder) const;

  // Records a call, which must hold the result until it ends. A call from somebody who is not a
  // holder counts as a use of every load.
  LastUse Use(const std::string& holder) const;

 private:
  struct Holder {
    std::string id;
    int loads = 0;
    bool all_batched = true;
    LoadedModel latest;
    LastUse last_use = std::make_shared<Clock::time_point>();
  };

  const Holder* Find(const std::string& id) const;

  std::vector<Holder> holders_;  // The one that loaded last is last.
  LastUse last_use_by_others_ = std::make_shared<Clock::time_point>(Clock::time_point::min());
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_UNNAMED_LOADS_H_
