#include "core/runtime/run_queue.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

// The longest jobs of each class but the last.
constexpr std::array kClassSeconds = {0.05, 0.4, 3.2};
// A flow with few jobs cannot use its share of many workers, and must not save it up for later.
constexpr double kMaxCreditSeconds = 0.05;

}  // namespace

int RunQueue::SizeClassOf(double seconds) {
  return static_cast<int>(std::ranges::lower_bound(kClassSeconds, seconds) - kClassSeconds.begin());
}

// A new flow starts at the virtual time, so being idle earns it no credit.
RunQueue::Flow& RunQueue::FlowOf(const Entry& entry) {
  return flows_.try_emplace(IdOf(entry), virtual_time_).first->second;
}

void RunQueue::Push(Entry& entry) {
  FlowOf(entry).waiting.insert(&entry);
  ++waiting_;
}

void RunQueue::Erase(Entry& entry) { waiting_ -= FlowOf(entry).waiting.erase(&entry); }

void RunQueue::Start(const Entry& entry) {
  Flow& flow = FlowOf(entry);
  ++flow.running;
  if (!entry.urgent) virtual_time_ = std::max(virtual_time_, flow.used);
}

void RunQueue::Stop(const Entry& entry) { --FlowOf(entry).running; }

void RunQueue::Charge(const Entry& entry, double seconds) {
  if (entry.urgent) return;
  int classes = 0;
  int active = 0;
  for (const auto& [id, flow] : flows_) {
    if (!flow.active()) continue;
    ++active;
    if (id.first == entry.model) ++classes;
  }
  Flow& charged = FlowOf(entry);
  charged.used = std::max(charged.used, virtual_time_ - kMaxCreditSeconds) + seconds * classes;
  // Advance the virtual time even if every flow is new, so that new flows cannot starve an old one.
  virtual_time_ += seconds / active;
  std::erase_if(flows_, [this](const auto& flow) {
    return !flow.second.active() && flow.second.used <= virtual_time_;
  });
}

RunQueue::Entry* RunQueue::Next(absl::FunctionRef<bool(const Entry&)> eligible) const {
  if (waiting_ == 0) return nullptr;
  using Choice = std::pair<double, Entry*>;  // With the time that its flow has used.
  Choice best{0, nullptr};
  for (auto flow = flows_.begin(); flow != flows_.end();) {
    Choice of_model{0, nullptr};
    for (const uint64_t model = flow->first.first;
         flow != flows_.end() && flow->first.first == model; ++flow) {
      const auto& [used, running, waiting] = flow->second;
      const auto first = std::ranges::find_if(waiting, [&](Entry* one) { return eligible(*one); });
      if (first == waiting.end()) continue;
      if ((*first)->urgent) return *first;
      if (of_model.second == nullptr || std::pair((*first)->priority, used) <
                                            std::pair(of_model.second->priority, of_model.first)) {
        of_model = {used, *first};
      }
    }
    if (of_model.second == nullptr) continue;
    if (best.second == nullptr || std::pair(of_model.first, of_model.second->arrival) <
                                      std::pair(best.first, best.second->arrival)) {
      best = of_model;
    }
  }
  return best.second;
}

bool RunQueue::Outranks(const Entry& waiting, const Entry& running, double slice) const {
  if (waiting.urgent || running.urgent) return !running.urgent;
  if (waiting.model == running.model && waiting.priority != running.priority) {
    return waiting.priority < running.priority;
  }
  return flows_.at(IdOf(waiting)).used + slice < flows_.at(IdOf(running)).used;
}

void RunQueue::ForEachWaiting(uint64_t model, absl::FunctionRef<bool(Entry&)> visit) const {
  for (auto flow = flows_.lower_bound({model, 0});
       flow != flows_.end() && flow->first.first == model; ++flow) {
    for (Entry* const entry : flow->second.waiting) {
      if (!visit(*entry)) return;
    }
  }
}

}  // namespace opserve
