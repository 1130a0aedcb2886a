#ifndef OPSERVE_TESTS_FUZZ_GRAPH_MUTATOR_H_
#define OPSERVE_TESTS_FUZZ_GRAPH_MUTATOR_H_

#include <string>
#include <string_view>

#include "tests/fuzz/rng.h"

namespace opserve::fuzz {

// Changes graph text, with the slots and attributes that the ops' schemas declare.
std::string MutateGraphText(std::string_view text, Rng& rng);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_GRAPH_MUTATOR_H_
