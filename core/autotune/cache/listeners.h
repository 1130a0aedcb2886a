#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_LISTENERS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_LISTENERS_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace opserve {

// Dropping it ends the calls, and waits for one that is under way. Drop it before its source.
using Subscription = std::shared_ptr<void>;

// Callbacks that run on the thread that made a change, one at a time. They may read their source,
// but not change it.
class Listeners {
 public:
  [[nodiscard]] Subscription Add(std::function<void()> callback) {
    const std::scoped_lock lock(mutex_);
    const auto position = callbacks_.insert(callbacks_.end(), std::move(callback));
    return {this, [position](Listeners* self) {
              const std::scoped_lock lock(self->mutex_);
              self->callbacks_.erase(position);
            }};
  }

  void Notify() {
    const std::scoped_lock lock(mutex_);
    for (const std::function<void()>& callback : callbacks_) callback();
  }

 private:
  std::mutex mutex_;
  std::list<std::function<void()>> callbacks_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_LISTENERS_H_
