#ifndef OPSERVE_CORE_COMPILER_ROUNDING_H_
#define OPSERVE_CORE_COMPILER_ROUNDING_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/compiler/compile_context.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Names an op of a model, whatever shapes the model is compiled for.
using OpId = uint64_t;
OpId OpIdOf(std::string_view label);

using ApproximateOps = std::map<OpId, Approximation>;

// Says how each product and convolution of a model is approximated. Immutable.
class Rounding {
 public:
  explicit Rounding(ApproximateOps ops);
  // Stands for every op that has a kernel for it.
  explicit Rounding(Approximation all) : others_(all), key_(Name(all)) {}

  Approximation Of(OpId op) const;
  const std::string& key() const { return key_; }

 private:
  ApproximateOps ops_;
  Approximation others_ = Approximation::kNone;
  std::string key_;
};

// Sets the math mode of those ops, if they have such a kernel and the rules allow it.
void ApplyRounding(const Rounding& rounding, const CompileContext& context, TypedGraph& graph);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_ROUNDING_H_
