#ifndef OPSERVE_CORE_GRAPH_POLYNOMIAL_H_
#define OPSERVE_CORE_GRAPH_POLYNOMIAL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"

// Polynomials with integer coefficients, in a canonical form: equal ones compare equal.

namespace opserve {

struct Term {
  int64_t coefficient;
  // The variables' numbers, highest first. A variable repeats for each power.
  absl::InlinedVector<int32_t, 4> variables;

  bool operator==(const Term&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Term& term) {
    return Hash::combine(std::move(hash), term.coefficient, term.variables);
  }
};

// The terms of highest degree come first, and none has a coefficient of 0.
using Polynomial = std::vector<Term>;

// These return nothing if a coefficient overflows, or if the result is too long to be of use.
std::optional<Polynomial> AddMultiple(const Polynomial& a, int64_t factor, const Polynomial& b);
std::optional<Polynomial> Multiply(const Polynomial& a, const Polynomial& b);

// Returns nothing unless `b` divides `a` without a remainder.
std::optional<Polynomial> Divide(Polynomial a, const Polynomial& b);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_POLYNOMIAL_H_
