#ifndef OPSERVE_TESTS_FUZZ_TEXT_MUTATOR_H_
#define OPSERVE_TESTS_FUZZ_TEXT_MUTATOR_H_

#include <string>
#include <string_view>

#include "tests/fuzz/rng.h"

namespace opserve::fuzz {

// Changes a number, a word or an item of a list, in any text with brackets and commas.
std::string MutateText(std::string_view text, Rng& rng);

// Changes, drops or repeats a few bytes.
std::string MutateBytes(std::string_view bytes, Rng& rng);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_TEXT_MUTATOR_H_
