#ifndef OPSERVE_TESTS_FUZZ_INVARIANTS_H_
#define OPSERVE_TESTS_FUZZ_INVARIANTS_H_

#include <string_view>

#include "absl/status/status.h"

namespace opserve::fuzz {

// Aborts unless `holds`.
void Require(bool holds, std::string_view invariant, std::string_view detail = {});

// Makes Accepted print each refusal.
void ShowRefusals();

// Returns whether the status is OK. Aborts unless any other status is a readable error about the
// input.
bool Accepted(const absl::Status& status);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_INVARIANTS_H_
