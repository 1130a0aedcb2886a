#include "server/models/sequence_table.h"

#include <utility>

#include "core/base/periodic_task.h"
#include "server/models/sequence.h"

namespace opserve {

// Below, a sequence is destroyed after the lock is released, since that may free a whole model.

SequenceTable::SequenceTable(const SequenceOptions& options)
    : options_(options),
      closer_(RepeatEvery(std::chrono::milliseconds(250),
                          [this](const std::stop_token&) { CloseIdle(); })) {}

absl::Status SequenceTable::Add(const std::string& key, std::shared_ptr<Sequence> sequence) {
  const std::scoped_lock lock(mutex_);
  if (sequences_.size() >= options_.max_sequences && !sequences_.contains(key)) {
    return ResourceExhausted(sequences_.size(),
                             " sequences are open, which is the limit (--max-sequences)");
  }
  sequences_[key].swap(sequence);
  return absl::OkStatus();
}

std::shared_ptr<Sequence> SequenceTable::Find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = sequences_.find(key);
  return found == sequences_.end() ? nullptr : found->second;
}

void SequenceTable::Close(const std::string& key) {
  decltype(sequences_)::node_type closed;
  const std::scoped_lock lock(mutex_);
  closed = sequences_.extract(key);
}

void SequenceTable::CloseIdle() {
  decltype(sequences_) closed;
  const std::scoped_lock lock(mutex_);
  for (auto next = sequences_.begin(); next != sequences_.end();) {
    const auto entry = next++;
    if (entry->second->IsIdle()) closed.insert(sequences_.extract(entry));
  }
}

SequenceTable::Totals SequenceTable::totals() const {
  const std::scoped_lock lock(mutex_);
  Totals totals{.sequences = sequences_.size()};
  for (const auto& [key, sequence] : sequences_) totals.bytes += sequence->bytes();
  return totals;
}

}  // namespace opserve
