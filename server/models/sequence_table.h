#ifndef OPSERVE_SERVER_MODELS_SEQUENCE_TABLE_H_
#define OPSERVE_SERVER_MODELS_SEQUENCE_TABLE_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/base/status.h"

namespace opserve {

class Sequence;

struct SequenceOptions {
  size_t max_sequences = 256;
  double idle_seconds = 300;  // 0 for never.
};

// The open sequences, by a key that only a sequence's owner can make. It closes idle ones on a
// thread of its own. Thread-safe.
class SequenceTable {
 public:
  struct Totals {
    size_t sequences = 0;
    size_t bytes = 0;
  };

  explicit SequenceTable(const SequenceOptions& options);

  const SequenceOptions& options() const { return options_; }

  // It replaces any sequence with the same key.
  absl::Status Add(const std::string& key, std::shared_ptr<Sequence> sequence);

  // Returns null if there is none.
  std::shared_ptr<Sequence> Find(const std::string& key) const;

  // A step that is running finishes.
  void Close(const std::string& key);

  Totals totals() const;

 private:
  void CloseIdle();

  const SequenceOptions options_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Sequence>> sequences_;
  std::jthread closer_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_SEQUENCE_TABLE_H_
