#ifndef OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_
#define OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <list>
#include <vector>

namespace opserve {

// A fair queue. Each flow that has work gets an equal share of the time, however many items it has
// and however long they take. The items of one flow keep their order. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  bool empty() const { return size_ == 0; }

  void Push(uint64_t flow, Item item) {
    FlowOf(flow).items.push_back(item);
    ++size_;
  }

  // Returns false if the item is not in the queue.
  bool Erase(uint64_t flow, Item item) {
    const size_t erased = FlowOf(flow).items.remove(item);
    size_ -= erased;
    return erased > 0;
  }

  // Removes the oldest item of the flow that has used the least time. Call Charge when it is done.
  Item Pop() {
    Flow& flow = *std::ranges::min_element(flows_, {}, [](const Flow& flow) {
      return std::pair(flow.items.empty(), flow.used + (flow.running * flow.latest));
    });
    const Item item = flow.items.front();
    flow.items.pop_front();
    --size_;
    ++flow.running;
    virtual_time_ = std::max(virtual_time_, flow.used);
    return item;
  }

  // Charges a flow for the time that one of its popped items took.
  void Charge(uint64_t flow, double seconds) {
    Flow& charged = FlowOf(flow);
    --charged.running;
    charged.used += seconds;
    charged.latest = seconds;
    // Advance the virtual time even if every flow is new, so that new flows cannot starve an old
    // one.
    virtual_time_ += seconds / static_cast<double>(flows_.size());
    std::erase_if(flows_, [this](const Flow& flow) {
      return flow.items.empty() && flow.running == 0 && flow.used <= virtual_time_;
    });
  }

 private:
  struct Flow {
    uint64_t id;
    double used;
    double latest = 0;  // The last item's time, as an estimate for each running item.
    int running = 0;
    std::list<Item> items;
  };

  // A new flow starts at the virtual time, so being idle earns it no credit.
  Flow& FlowOf(uint64_t id) {
    const auto found = std::ranges::find(flows_, id, &Flow::id);
    return found != flows_.end() ? *found : flows_.emplace_back(id, virtual_time_);
  }

  std::vector<Flow> flows_;
  size_t size_ = 0;
  double virtual_time_ = 0;  // What a flow would have used if it had always had work.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_
