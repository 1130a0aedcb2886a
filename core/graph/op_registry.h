#ifndef OPSERVE_CORE_GRAPH_OP_REGISTRY_H_
#define OPSERVE_CORE_GRAPH_OP_REGISTRY_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/graph/op_schema.h"

namespace opserve {

// The ops that a server knows. One thread fills it at start-up. After that any thread may read it.
class OpRegistry {
 public:
  using Map = std::map<std::string, OpSchema, std::less<>>;

  // Refuses a name that is taken and a schema that contradicts itself.
  absl::Status Add(const OpSchema& schema);
  absl::Status AddAll(const std::vector<OpSchema>& schemas);

  // The NOT_FOUND error suggests similar names.
  absl::StatusOr<const OpSchema*> Find(std::string_view name) const;

  const Map& schemas() const { return schemas_; }

 private:
  Map schemas_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_OP_REGISTRY_H_
