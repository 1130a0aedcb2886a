#ifndef OPSERVE_CORE_RUNTIME_RUN_QUEUE_H_
#define OPSERVE_CORE_RUNTIME_RUN_QUEUE_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"

namespace opserve {

// Decides which waiting job runs next, and whether a running one must make way for it.
//
// Models that have work get equal shares of the time. A model divides its share equally among its
// short, medium and long jobs, so that a short job does not wait for a long one, and a long one
// does not starve. Each such class of one model is a flow, whose jobs run in the order in which
// they arrived. Among the jobs of one model, priority comes before all of that. Not thread-safe.
class RunQueue {
 public:
  // The fields may change only while the job neither waits nor runs.
  struct Entry {
    uint64_t model = 0;
    int size_class = 0;
    uint64_t priority = 0;  // A lower number goes first.
    uint64_t arrival = 0;   // Unique.
    bool urgent = false;    // It goes before all jobs of all models.
  };

  // The class of a job that takes this long.
  static int SizeClassOf(double seconds);

  size_t waiting() const { return waiting_; }

  void Push(Entry& entry);
  void Erase(Entry& entry);

  // These mark the time during which a job runs. Start does not allocate if the job is waiting.
  void Start(const Entry& entry);
  void Stop(const Entry& entry);

  // Charges a running job's flow for the time that it has taken.
  void Charge(const Entry& entry, double seconds);

  // The waiting job that should run next, among those that are `eligible`, or null.
  Entry* Next(absl::FunctionRef<bool(const Entry&)> eligible) const;

  // Whether a running job should pause for a waiting one. Its flow may be ahead by `slice` seconds.
  bool Outranks(const Entry& waiting, const Entry& running, double slice) const;

  // Visits a model's waiting jobs, flow by flow and in their order, until `visit` returns false.
  void ForEachWaiting(uint64_t model, absl::FunctionRef<bool(Entry&)> visit) const;

 private:
  using FlowId = std::pair<uint64_t, int>;

  struct Order {
    bool operator()(const Entry* a, const Entry* b) const {
      return std::pair(a->priority, a->arrival) < std::pair(b->priority, b->arrival);
    }
  };

  struct Flow {
    bool active() const { return running > 0 || !waiting.empty(); }

    double used = 0;
    int running = 0;
    std::set<Entry*, Order> waiting;
  };

  static FlowId IdOf(const Entry& entry) { return {entry.model, entry.size_class}; }
  Flow& FlowOf(const Entry& entry);

  std::map<FlowId, Flow> flows_;
  size_t waiting_ = 0;
  double virtual_time_ = 0;  // What a flow would have used if it had always had work.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_RUN_QUEUE_H_
