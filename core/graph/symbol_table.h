#ifndef OPSERVE_CORE_GRAPH_SYMBOL_TABLE_H_
#define OPSERVE_CORE_GRAPH_SYMBOL_TABLE_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/graph/dim.h"
#include "core/graph/polynomial.h"

namespace opserve {

class SymbolTable;

// The least and the greatest value that an expression can have.
struct Bounds {
  int64_t low;
  int64_t high;
};

// An expression is a sum or an atom. A sum is a polynomial whose variables are atoms, and an atom
// is whatever a polynomial cannot express.
struct SizeExpr {
  enum class Kind : uint8_t { kSum, kSymbol, kFloorDiv, kMin, kMax, kFunction };

  Kind kind;
  Polynomial terms;  // For an atom, the atom itself.
  Dims arguments;    // They all come earlier in the table.
  SizeFunction function;
  Bounds bounds;
  int64_t example;
  int32_t id;
  SymbolTable* table;
  // For an atom that a guard has made equal to an expression of earlier atoms: that expression.
  std::optional<Dim> replacement;
  // The result of Simplify, while the table has made this many replacements.
  Dim simplified;
  size_t simplified_at = 0;
};

// The expressions and guards of one compiled graph; see Dim. One thread fills it. After Freeze it
// never changes, and any thread may call Solve.
class SymbolTable {
 public:
  SymbolTable() = default;
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;

  // Sizes of 0 and 1 give a constant instead. So many rules treat them apart, for broadcasting and
  // for empty tensors, that they always need a graph of their own. With `may_be_one`, nothing is
  // concluded from the symbol's being at least 2.
  Dim NewSymbol(int64_t example, bool may_be_one = false);

  // From now on, computing with the table's Dims throws.
  void Freeze();

  // Evaluates the table with each of `pattern`, a symbol or a constant, equal to that of `values`.
  // Returns nothing if that is impossible, if a guard fails, or if a size overflows.
  std::optional<Sizes> Solve(const Dims& pattern, std::span<const int64_t> values) const;
  Sizes Examples() const;

  // Whether a guard holds some expression to a single value.
  bool has_pinned() const { return has_pinned_; }

  // The rest implements Dim. At least one argument of each function belongs to this table.

  // Returns null if all the Dims are plain constants.
  static SymbolTable* Of(std::span<const Dim> dims);
  static std::string KeyOf(Dim dim);

  // Applies the equalities that guards have established.
  Dim Simplify(Dim dim);
  int64_t Pin(Dim dim);
  Dim Add(Dim a, int64_t factor, Dim b);
  Dim Multiply(Dim a, Dim b);
  Dim FloorDiv(Dim a, Dim b);
  Dim Extreme(SizeExpr::Kind kind, Dim a, Dim b);
  Dim Apply(const std::string& name, Dims arguments, SizeFunction function, int64_t example);
  std::optional<Dim> ExactQuotient(Dim a, Dim b);
  Bounds BoundsOfDifference(Dim a, Dim b);
  bool Equal(Dim a, Dim b);
  bool Less(Dim a, Dim b);

 private:
  enum class Relation : uint8_t { kEqual, kLess };

  struct Guard {
    Relation relation;
    Dim a;
    Dim b;
    bool holds;
  };

  static Dim DimOf(const SizeExpr& expr);
  static Polynomial TermsOf(Dim dim);
  Bounds BoundsOf(Dim dim) const;
  Bounds BoundsOf(const Polynomial& terms) const;
  std::optional<Dim> Intern(const std::optional<Polynomial>& terms);
  Dim AddAtom(SizeExpr atom, const std::string& name = "");
  Dim Rebuild(const SizeExpr& atom);
  Dim FloorDivByConstant(Dim a, int64_t divisor);
  bool AddGuard(Relation relation, Dim a, Dim b);
  void LearnEquality(Dim a, Dim b);

  std::deque<SizeExpr> exprs_;
  std::vector<int64_t> examples_;  // One for each expression.
  std::vector<Guard> guards_;
  absl::flat_hash_map<Polynomial, const SizeExpr*> sums_;
  absl::flat_hash_map<std::string, const SizeExpr*> atoms_;
  absl::flat_hash_map<int32_t, std::string> function_names_;
  absl::flat_hash_set<std::tuple<Relation, const SizeExpr*, int64_t, const SizeExpr*, int64_t>>
      guarded_;
  size_t replacements_ = 0;
  bool has_pinned_ = false;
  bool frozen_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_SYMBOL_TABLE_H_
