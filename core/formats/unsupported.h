#ifndef OPSERVE_CORE_FORMATS_UNSUPPORTED_H_
#define OPSERVE_CORE_FORMATS_UNSUPPORTED_H_

#include <map>
#include <string>

#include "core/base/status.h"

namespace opserve {

// Gathers what a model needs and we lack, so that one message can name it all.
class Unsupported {
 public:
  void Add(const std::string& what) { ++counts_[what]; }
  void AddOp(const std::string& type) { Add("op " + Quote(type)); }

  // Keeps an UNIMPLEMENTED status for the list. Once there is one, other errors are likely to
  // follow from it, and are dropped. A limit still ends the import.
  absl::Status Filter(const absl::Status& status);

  // The result of an import that ended with `status`: a limit, or the list, or else that status.
  absl::Status Conclude(const absl::Status& status) const;

 private:
  std::map<std::string, int> counts_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_UNSUPPORTED_H_
