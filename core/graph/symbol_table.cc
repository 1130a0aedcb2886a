#include "core/graph/symbol_table.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"

namespace opserve {
namespace {

using Kind = SizeExpr::Kind;
using Wide = __int128;

constexpr Bounds kAnyInteger = {std::numeric_limits<int64_t>::min(),
                                std::numeric_limits<int64_t>::max()};
// Exporters write "to the end" as the largest int32 or int64, and this bound lets such slices be
// resolved without a guard.
constexpr Bounds kSymbolBounds = {2, std::numeric_limits<int32_t>::max()};
// Bounds the recursion of Simplify. Sizes that would need more atoms are pinned.
constexpr size_t kMaxAtoms = 1024;
// Stands for any larger bound. A polynomial's terms can be added without overflow.
constexpr Wide kInfinity = Wide{1} << 118;

Wide SaturatingProduct(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return std::clamp(product, -kInfinity, kInfinity);
}

int64_t Narrow(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, kAnyInteger.low, kAnyInteger.high));
}

int64_t Floor(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::optional<int64_t> Sum(const Polynomial& terms, std::span<const int64_t> values) {
  int64_t sum = 0;
  for (const Term& term : terms) {
    int64_t product = term.coefficient;
    for (const int32_t id : term.variables) {
      if (__builtin_mul_overflow(product, values[id], &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

std::optional<int64_t> ValueOfAtom(const SizeExpr& atom, std::span<const int64_t> arguments) {
  switch (atom.kind) {
    case Kind::kFloorDiv:
      return arguments[1] > 0 ? std::optional(Floor(arguments[0], arguments[1])) : std::nullopt;
    case Kind::kMin:
      return std::min(arguments[0], arguments[1]);
    case Kind::kMax:
      return std::max(arguments[0], arguments[1]);
    default:
      return atom.function(arguments);
  }
}

}  // namespace

Dim SymbolTable::NewSymbol(int64_t example, bool may_be_one) {
  if (example < kSymbolBounds.low || example > kSymbolBounds.high) return example;
  const Bounds bounds = {may_be_one ? 1 : kSymbolBounds.low, kSymbolBounds.high};
  return AddAtom({.kind = Kind::kSymbol, .bounds = bounds, .example = example},
                 absl::StrCat(exprs_.size()));
}

void SymbolTable::Freeze() {
  frozen_ = true;
  sums_ = {};
  atoms_ = {};
  guarded_ = {};
}

std::optional<Sizes> SymbolTable::Solve(const Dims& pattern,
                                        std::span<const int64_t> values) const {
  std::vector<int64_t> known(exprs_.size());
  const auto value_of = [&](Dim dim) { return dim.expr_ ? known[dim.expr_->id] : dim.example_; };
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (const SizeExpr* const symbol = pattern[i].expr_; symbol && known[symbol->id] == 0) {
      if (values[i] < kSymbolBounds.low || values[i] > kSymbolBounds.high) return std::nullopt;
      known[symbol->id] = values[i];
    }
    if (value_of(pattern[i]) != values[i]) return std::nullopt;
  }
  Shape arguments;
  for (const SizeExpr& expr : exprs_) {
    if (expr.kind == Kind::kSymbol) continue;
    arguments.clear();
    for (const Dim argument : expr.arguments) arguments.push_back(value_of(argument));
    const std::optional<int64_t> value =
        expr.kind == Kind::kSum ? Sum(expr.terms, known) : ValueOfAtom(expr, arguments);
    if (!value) return std::nullopt;
    known[expr.id] = *value;
  }
  for (const auto& [relation, a, b, holds] : guards_) {
    const bool now =
        relation == Relation::kEqual ? value_of(a) == value_of(b) : value_of(a) < value_of(b);
    if (now != holds) return std::nullopt;
  }
  return Sizes(std::move(known));
}

Sizes SymbolTable::Examples() const { return Sizes(examples_); }

SymbolTable* SymbolTable::Of(std::span<const Dim> dims) {
  for (const Dim dim : dims) {
    if (dim.expr_ == nullptr) continue;
    if (dim.expr_->table->frozen_) throw std::logic_error("a size was used after compilation");
    return dim.expr_->table;
  }
  return nullptr;
}

std::string SymbolTable::KeyOf(Dim dim) {
  return dim.expr_ == nullptr ? absl::StrCat(dim.example_) : absl::StrCat("s", dim.expr_->id);
}

Dim SymbolTable::DimOf(const SizeExpr& expr) {
  Dim dim = expr.example;
  dim.expr_ = &expr;
  return dim;
}

Polynomial SymbolTable::TermsOf(Dim dim) {
  if (dim.expr_ != nullptr) return dim.expr_->terms;
  return dim.example_ == 0 ? Polynomial() : Polynomial{{dim.example_}};
}

Bounds SymbolTable::BoundsOf(Dim dim) const {
  return dim.expr_ == nullptr ? Bounds{dim.example_, dim.example_} : dim.expr_->bounds;
}

Bounds SymbolTable::BoundsOf(const Polynomial& terms) const {
  Wide low = 0;
  Wide high = 0;
  bool has_low = true;
  bool has_high = true;
  for (const Term& term : terms) {
    std::pair<Wide, Wide> range(term.coefficient, term.coefficient);
    for (const int32_t id : term.variables) {
      const Bounds& atom = exprs_[id].bounds;
      range = std::minmax(
          {SaturatingProduct(range.first, atom.low), SaturatingProduct(range.first, atom.high),
           SaturatingProduct(range.second, atom.low), SaturatingProduct(range.second, atom.high)});
    }
    low += range.first;
    high += range.second;
    has_low &= range.first > -kInfinity;
    has_high &= range.second < kInfinity;
  }
  return {has_low ? Narrow(low) : kAnyInteger.low, has_high ? Narrow(high) : kAnyInteger.high};
}

std::optional<Dim> SymbolTable::Intern(const std::optional<Polynomial>& terms) {
  if (!terms) return std::nullopt;
  if (terms->empty()) return 0;
  const Term& first = terms->front();
  if (first.variables.empty()) return first.coefficient;
  if (terms->size() == 1 && first.coefficient == 1 && first.variables.size() == 1) {
    return DimOf(exprs_[first.variables[0]]);
  }
  if (const auto found = sums_.find(*terms); found != sums_.end()) return DimOf(*found->second);
  const std::optional<int64_t> example = Sum(*terms, examples_);
  if (!example) return std::nullopt;
  exprs_.push_back({.kind = Kind::kSum,
                    .terms = *terms,
                    .bounds = BoundsOf(*terms),
                    .example = *example,
                    .id = static_cast<int32_t>(exprs_.size()),
                    .table = this});
  examples_.push_back(*example);
  return DimOf(*(sums_[*terms] = &exprs_.back()));
}

Dim SymbolTable::AddAtom(SizeExpr atom, const std::string& name) {
  if (atom.bounds.low == atom.bounds.high) return atom.example;
  std::string key = absl::StrCat(static_cast<int>(atom.kind), " ", name);
  for (const Dim argument : atom.arguments) absl::StrAppend(&key, " ", KeyOf(argument));
  if (const auto found = atoms_.find(key); found != atoms_.end()) return DimOf(*found->second);
  if (atoms_.size() == kMaxAtoms) {
    has_pinned_ = true;
    for (const Dim argument : atom.arguments) Pin(argument);
    return atom.example;
  }
  atom.id = static_cast<int32_t>(exprs_.size());
  atom.terms = {{1, {atom.id}}};
  atom.table = this;
  if (atom.kind == Kind::kFunction) function_names_[atom.id] = name;
  examples_.push_back(atom.example);
  return DimOf(*(atoms_[key] = &exprs_.emplace_back(std::move(atom))));
}

Dim SymbolTable::Simplify(Dim dim) {
  if (dim.expr_ == nullptr || replacements_ == 0) return dim;
  SizeExpr& expr = exprs_[dim.expr_->id];
  if (expr.simplified_at == replacements_) return expr.simplified;
  // Until the result is known, the expression stands for itself. That ends any cycle.
  expr.simplified = dim;
  expr.simplified_at = replacements_;
  if (expr.replacement) return expr.simplified = Simplify(*expr.replacement);
  if (expr.kind != Kind::kSum) return expr.simplified = Rebuild(expr);
  std::optional<Polynomial> sum = Polynomial();
  for (const Term& term : expr.terms) {
    std::optional<Polynomial> product = Polynomial{{1}};
    for (const int32_t id : term.variables) {
      if (product) product = opserve::Multiply(*product, TermsOf(Simplify(DimOf(exprs_[id]))));
    }
    sum = sum && product ? AddMultiple(*sum, term.coefficient, *product) : std::nullopt;
  }
  return expr.simplified = Intern(sum).value_or(dim);
}

Dim SymbolTable::Rebuild(const SizeExpr& atom) {
  Dims arguments;
  bool changed = false;
  for (const Dim argument : atom.arguments) {
    changed |= arguments.emplace_back(Simplify(argument)).expr_ != argument.expr_;
  }
  if (!changed) return DimOf(atom);
  if (Of(arguments) == nullptr) return atom.example;
  if (atom.kind == Kind::kFloorDiv) return FloorDiv(arguments[0], arguments[1]);
  if (atom.kind != Kind::kFunction) return Extreme(atom.kind, arguments[0], arguments[1]);
  const std::string name = function_names_[atom.id];
  return Apply(name, std::move(arguments), atom.function, atom.example);
}

int64_t SymbolTable::Pin(Dim dim) {
  Equal(dim, dim.example_);
  return dim.example_;
}

// Where a result is too large for a polynomial, these two pin the operands, and wrap on overflow.
Dim SymbolTable::Add(Dim a, int64_t factor, Dim b) {
  const auto sum = Intern(AddMultiple(TermsOf(Simplify(a)), factor, TermsOf(Simplify(b))));
  return sum ? *sum : Dim(Pin(a)) + Dim(factor) * Dim(Pin(b));
}

Dim SymbolTable::Multiply(Dim a, Dim b) {
  const auto product = Intern(opserve::Multiply(TermsOf(Simplify(a)), TermsOf(Simplify(b))));
  return product ? *product : Dim(Pin(a)) * Dim(Pin(b));
}

std::optional<Dim> SymbolTable::ExactQuotient(Dim a, Dim b) {
  if (b.example_ == 0) return std::nullopt;
  return Intern(Divide(TermsOf(Simplify(a)), TermsOf(Simplify(b))));
}

Dim SymbolTable::FloorDiv(Dim a, Dim b) {
  a = Simplify(a);
  b = Simplify(b);
  Less(0, b);
  if (const std::optional<Dim> quotient = ExactQuotient(a, b)) return *quotient;
  if (b.expr_ == nullptr) return FloorDivByConstant(a, b.example_);
  // Cancel a common factor, such as the batch size.
  for (const int32_t id : b.expr_->terms[0].variables) {
    const std::optional<Dim> top = ExactQuotient(a, DimOf(exprs_[id]));
    const std::optional<Dim> bottom = ExactQuotient(b, DimOf(exprs_[id]));
    if (top && bottom && exprs_[id].bounds.low >= 0) return FloorDiv(*top, *bottom);
  }
  const Bounds top = BoundsOf(a);
  return AddAtom({.kind = Kind::kFloorDiv,
                  .arguments = {a, b},
                  .bounds = {std::min<int64_t>(top.low, 0), std::max<int64_t>(top.high, 0)},
                  .example = Floor(a.example_, b.example_)});
}

// Brings the quotient to a canonical form, so that two paths through a network which halve an image
// equally often give the same expression.
Dim SymbolTable::FloorDivByConstant(Dim a, int64_t divisor) {
  if (a.expr_ == nullptr) return Floor(a.example_, divisor);
  int64_t common = divisor;
  Polynomial whole;
  Polynomial rest;
  for (const auto& [coefficient, variables] : a.expr_->terms) {
    // Splitting a variable's term would loosen the bounds, so it moves whole or not at all.
    const int64_t left = coefficient % divisor;
    const int64_t quotient = variables.empty() || left == 0 ? Floor(coefficient, divisor) : 0;
    if (quotient != 0) whole.push_back({quotient, variables});
    if (left == 0) continue;
    rest.push_back({variables.empty() ? left + (left < 0 ? divisor : 0) : coefficient, variables});
    if (!variables.empty()) common = std::gcd(common, coefficient);
  }
  for (Term& term : rest) term.coefficient = Floor(term.coefficient, common);
  std::erase_if(rest, [](const Term& term) { return term.coefficient == 0; });
  const std::optional<Dim> outside = Intern(whole);
  const std::optional<Dim> inside = Intern(rest);
  if (!outside || !inside) return Floor(Pin(a), divisor);
  divisor /= common;
  if (divisor == 1) return Add(*outside, 1, *inside);

  // floor((floor(x / m) + c) / n) is floor((x + c m) / (m n)).
  constexpr int64_t kMaxDivisor = int64_t{1} << 30;
  const Term& first = rest.front();
  if (const SizeExpr& inner = exprs_[first.variables[0]];
      inner.kind == Kind::kFloorDiv && inner.arguments[1].expr_ == nullptr &&
      first.coefficient == 1 && first.variables.size() == 1 &&
      (rest.size() == 1 || rest[1].variables.empty()) &&
      std::max(divisor, inner.arguments[1].example_) < kMaxDivisor) {
    const int64_t factor = inner.arguments[1].example_;
    const Dim top = Add(inner.arguments[0], factor, rest.size() == 1 ? 0 : rest[1].coefficient);
    return Add(*outside, 1, FloorDivByConstant(top, factor * divisor));
  }
  const Bounds top = BoundsOf(*inside);
  return Add(*outside, 1,
             AddAtom({.kind = Kind::kFloorDiv,
                      .arguments = {*inside, divisor},
                      .bounds = {Floor(top.low, divisor), Floor(top.high, divisor)},
                      .example = Floor(inside->example_, divisor)}));
}

Dim SymbolTable::Extreme(Kind kind, Dim a, Dim b) {
  a = Simplify(a);
  b = Simplify(b);
  const bool least = kind == Kind::kMin;
  const Bounds difference = BoundsOfDifference(a, b);
  if (difference.high <= 0) return least ? a : b;
  if (difference.low >= 0) return least ? b : a;
  if (KeyOf(b) < KeyOf(a)) std::swap(a, b);
  const auto pick = [least](int64_t x, int64_t y) { return (x < y) == least ? x : y; };
  return AddAtom(
      {.kind = kind,
       .arguments = {a, b},
       .bounds = {pick(BoundsOf(a).low, BoundsOf(b).low), pick(BoundsOf(a).high, BoundsOf(b).high)},
       .example = pick(a.example_, b.example_)});
}

Dim SymbolTable::Apply(const std::string& name, Dims arguments, SizeFunction function,
                       int64_t example) {
  for (Dim& argument : arguments) argument = Simplify(argument);
  if (Of(arguments) == nullptr) return example;
  return AddAtom({.kind = Kind::kFunction,
                  .arguments = std::move(arguments),
                  .function = std::move(function),
                  .bounds = kAnyInteger,
                  .example = example},
                 name);
}

Bounds SymbolTable::BoundsOfDifference(Dim a, Dim b) {
  a = Simplify(a);
  b = Simplify(b);
  if (a.expr_ != nullptr && a.expr_ == b.expr_) return {0, 0};
  if (a.expr_ != nullptr && b.expr_ != nullptr) {
    const std::optional<Polynomial> difference = AddMultiple(a.expr_->terms, -1, b.expr_->terms);
    if (difference) return BoundsOf(*difference);
  }
  return {Narrow(Wide{BoundsOf(a).low} - BoundsOf(b).high),
          Narrow(Wide{BoundsOf(a).high} - BoundsOf(b).low)};
}

bool SymbolTable::Equal(Dim a, Dim b) {
  const bool equal = a.example_ == b.example_;
  const auto [low, high] = BoundsOfDifference(a, b);
  if (low == high || low > 0 || high < 0) return equal;
  a = Simplify(a);
  b = Simplify(b);
  if (AddGuard(Relation::kEqual, a, b) && equal) {
    has_pinned_ |= a.expr_ == nullptr || b.expr_ == nullptr;
    LearnEquality(a, b);
  }
  return equal;
}

bool SymbolTable::Less(Dim a, Dim b) {
  const auto [low, high] = BoundsOfDifference(a, b);
  if (low < 0 && high >= 0) AddGuard(Relation::kLess, Simplify(a), Simplify(b));
  return a.example_ < b.example_;
}

// Returns whether the guard is new.
bool SymbolTable::AddGuard(Relation relation, Dim a, Dim b) {
  if (!guarded_.emplace(relation, a.expr_, a.example_, b.expr_, b.example_).second) return false;
  const bool holds =
      relation == Relation::kEqual ? a.example_ == b.example_ : a.example_ < b.example_;
  guards_.push_back({relation, a, b, holds});
  return true;
}

// Solves a - b = 0 for its latest atom, if that is easy. The atom then disappears from all later
// expressions, which lets more sizes be recognised as constant or as equal.
void SymbolTable::LearnEquality(Dim a, Dim b) {
  std::optional<Polynomial> zero = AddMultiple(TermsOf(Simplify(a)), -1, TermsOf(Simplify(b)));
  if (!zero || zero->empty() || zero->front().variables.empty()) return;
  const auto latest = [](const Term& term) {
    return term.variables.empty() ? -1 : term.variables[0];
  };
  const auto lead = std::ranges::max_element(*zero, {}, latest);
  SizeExpr& atom = exprs_[latest(*lead)];
  if (atom.replacement || lead->variables.size() != 1 ||
      std::ranges::count(*zero, atom.id, latest) != 1) {
    return;
  }
  const int64_t coefficient = lead->coefficient;
  zero->erase(lead);
  atom.replacement = Intern(Divide(*zero, {{-coefficient}}));
  if (!atom.replacement) return;
  ++replacements_;
  has_pinned_ |= atom.replacement->expr_ == nullptr;
}

}  // namespace opserve
