#ifndef OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_
#define OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <list>
#include <vector>

namespace opserve {

// Orders the items of several flows so that each flow with work gets an equal share of the time,
// however many items it has and however long they take. A flow's own items keep their order.
template <typename Item>
class FairQueue {
 public:
  bool empty() const { return size_ == 0; }

  void Push(uint64_t flow, Item item) {
    FlowOf(flow).items.push_back(item);
    ++size_;
  }

  // False if the item is not waiting.
  bool Erase(uint64_t flow, Item item) {
    const size_t erased = FlowOf(flow).items.remove(item);
    size_ -= erased;
    return erased > 0;
  }

  // The oldest item of the flow that has had the least time. Charge must follow.
  Item Pop() {
    Flow& flow = *std::ranges::min_element(flows_, {}, [](const Flow& flow) {
      return std::pair(flow.items.empty(), flow.used + (flow.running * flow.latest));
    });
    const Item item = flow.items.front();
    flow.items.pop_front();
    --size_;
    ++flow.running;
    clock_ = std::max(clock_, flow.used);
    return item;
  }

  // Says how long a popped item took.
  void Charge(uint64_t flow, double seconds) {
    Flow& charged = FlowOf(flow);
    --charged.running;
    charged.used += seconds;
    charged.latest = seconds;
    // Time passes even if every flow is new, so that a stream of new flows starves no old one.
    clock_ += seconds / static_cast<double>(flows_.size());
    std::erase_if(flows_, [this](const Flow& flow) {
      return flow.items.empty() && flow.running == 0 && flow.used <= clock_;
    });
  }

 private:
  struct Flow {
    uint64_t id;
    double used;
    double latest = 0;  // Stands for the time of each running item.
    int running = 0;
    std::list<Item> items;
  };

  // A flow that has been away earns no credit for that time.
  Flow& FlowOf(uint64_t id) {
    const auto found = std::ranges::find(flows_, id, &Flow::id);
    return found != flows_.end() ? *found : flows_.emplace_back(id, clock_);
  }

  std::vector<Flow> flows_;
  size_t size_ = 0;
  double clock_ = 0;  // The time that a flow would have had, if it had always had work.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_FAIR_QUEUE_H_
