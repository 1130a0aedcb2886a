#ifndef OPSERVE_TESTS_FUZZ_PROTO_MUTATOR_H_
#define OPSERVE_TESTS_FUZZ_PROTO_MUTATOR_H_

#include <string>
#include <string_view>

#include "tests/fuzz/rng.h"

namespace opserve::fuzz {

// Changes a field of a serialised message of the named type. Empty if it does not parse.
std::string MutateProto(std::string_view type, std::string_view bytes, Rng& rng);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_PROTO_MUTATOR_H_
