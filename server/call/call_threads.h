#ifndef OPSERVE_SERVER_CALL_CALL_THREADS_H_
#define OPSERVE_SERVER_CALL_CALL_THREADS_H_

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "core/base/status.h"

namespace opserve {

// The pool of threads on which handlers run. A handler may block, so a task never queues: it gets
// an idle thread or a new one. Thread-safe.
class CallThreads {
 public:
  using Task = std::function<void()>;

  // Waits for the tasks that are running.
  ~CallThreads();

  // RESOURCE_EXHAUSTED if the system has no further thread to give. `task` must not throw.
  absl::Status Run(Task task);

 private:
  struct Thread {
    std::thread thread;
    Task task;
    std::condition_variable woken;
  };

  void Work(std::list<Thread>::iterator self);

  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Thread> threads_;
  std::list<Thread*> idle_;  // The most recently used comes last, and is the next to be used.
  std::thread last_ended_;   // The next thread that ends joins this one.
  bool stopping_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_CALL_CALL_THREADS_H_
