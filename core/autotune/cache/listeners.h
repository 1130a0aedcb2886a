#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_LISTENERS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_LISTENERS_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace opserve {

// Keeps a callback registered. Destroying it unregisters the callback and waits for a call in
// progress. Destroy it before the object that it watches.
using Subscription = std::shared_ptr<void>;

// A list of change callbacks. They run one at a time on the thread that made the change, and may
// read the object that they watch but not change it. Thread-safe.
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
