#ifndef OPSERVE_CORE_FORMATS_UNSUPPORTED_H_
#define OPSERVE_CORE_FORMATS_UNSUPPORTED_H_

#include <map>
#include <string>

#include "core/base/status.h"

namespace opserve {

// Collects the unsupported ops and types of one import, so that one error can list them all. Not
// thread-safe.
class UnsupportedFeatures {
 public:
  void Add(const std::string& what) { ++counts_[what]; }
  void AddOp(const std::string& type) { Add("op " + Quote(type)); }

  // Adds an UNIMPLEMENTED status to the list, and returns OK if the import should go on. Once the
  // list has an entry, other errors are dropped, since they probably follow from it.
  // RESOURCE_EXHAUSTED is always returned.
  absl::Status Collect(const absl::Status& status);

  // Returns the result of an import that ended with `status`. An exceeded limit takes precedence,
  // then the list, then any other error.
  absl::Status Finish(const absl::Status& status) const;

 private:
  std::map<std::string, int> counts_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_UNSUPPORTED_H_
