#ifndef OPSERVE_CORE_COMPILER_ROUNDING_H_
#define OPSERVE_CORE_COMPILER_ROUNDING_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "core/compiler/compile_context.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Names an op of a model, whatever shapes the model is compiled for.
using OpId = uint64_t;
OpId OpIdOf(std::string_view label);

// The products and convolutions whose factors are rounded to 16-bit integers. Immutable.
class Rounding {
 public:
  // Without a set, it stands for every op that can be rounded.
  explicit Rounding(std::optional<std::set<OpId>> ops = std::nullopt);

  bool Has(OpId op) const { return !ops_ || ops_->contains(op); }
  const std::string& key() const { return key_; }

 private:
  std::optional<std::set<OpId>> ops_;
  std::string key_ = "all";
};

// Sets the math mode of those ops, if they have such a kernel and the rules allow it.
void ApplyRounding(const Rounding& rounding, const CompileContext& context, TypedGraph& graph);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_ROUNDING_H_
