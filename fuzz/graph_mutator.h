#ifndef OPSERVE_FUZZ_GRAPH_MUTATOR_H_
#define OPSERVE_FUZZ_GRAPH_MUTATOR_H_

#include <string>
#include <string_view>

#include "fuzz/dice.h"

namespace opserve::fuzz {

// Changes graph text, with the slots and attributes that the ops' schemas declare.
std::string MutateGraphText(std::string_view text, Dice& dice);

}  // namespace opserve::fuzz

#endif  // OPSERVE_FUZZ_GRAPH_MUTATOR_H_
