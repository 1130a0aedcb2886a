#include "core/graph/polynomial.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

namespace opserve {
namespace {

constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 16;

// Multiplying two terms by a third keeps this order, which long division relies on.
bool Precedes(const Term& a, const Term& b) {
  if (a.variables.size() != b.variables.size()) return a.variables.size() > b.variables.size();
  return a.variables > b.variables;
}

std::optional<Polynomial> Collect(Polynomial terms) {
  std::ranges::sort(terms, Precedes);
  Polynomial sum;
  for (Term& term : terms) {
    if (sum.empty() || sum.back().variables != term.variables) {
      sum.push_back(std::move(term));
    } else if (int64_t& total = sum.back().coefficient;
               __builtin_add_overflow(total, term.coefficient, &total)) {
      return std::nullopt;
    }
  }
  std::erase_if(sum, [](const Term& term) { return term.coefficient == 0; });
  // The lowest integer is refused because it cannot be negated.
  const auto unfit = [](const Term& term) {
    return term.variables.size() > kMaxDegree ||
           term.coefficient == std::numeric_limits<int64_t>::min();
  };
  if (sum.size() > kMaxTerms || std::ranges::any_of(sum, unfit)) return std::nullopt;
  return sum;
}

}  // namespace

std::optional<Polynomial> AddMultiple(const Polynomial& a, int64_t factor, const Polynomial& b) {
  Polynomial terms = a;
  for (Term term : b) {
    if (__builtin_mul_overflow(term.coefficient, factor, &term.coefficient)) return std::nullopt;
    terms.push_back(std::move(term));
  }
  return Collect(std::move(terms));
}

std::optional<Polynomial> Multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial terms;
  for (const Term& left : a) {
    for (const Term& right : b) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient)) {
        return std::nullopt;
      }
      std::ranges::merge(left.variables, right.variables, std::back_inserter(term.variables),
                         std::greater());
    }
  }
  return Collect(std::move(terms));
}

std::optional<Polynomial> Divide(Polynomial a, const Polynomial& b) {
  if (b.empty()) return std::nullopt;
  Polynomial quotient;
  while (!a.empty()) {
    if (quotient.size() == kMaxTerms || a[0].coefficient == std::numeric_limits<int64_t>::min() ||
        a[0].coefficient % b[0].coefficient != 0 ||
        !std::ranges::includes(a[0].variables, b[0].variables, std::greater())) {
      return std::nullopt;
    }
    Term& term = quotient.emplace_back(a[0].coefficient / b[0].coefficient);
    std::ranges::set_difference(a[0].variables, b[0].variables, std::back_inserter(term.variables),
                                std::greater());
    std::optional<Polynomial> rest = Multiply({term}, b);
    if (rest) rest = AddMultiple(a, -1, *rest);
    if (!rest) return std::nullopt;
    a = *std::move(rest);
  }
  return quotient;
}

}  // namespace opserve
