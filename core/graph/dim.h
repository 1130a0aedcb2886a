#ifndef OPSERVE_CORE_GRAPH_DIM_H_
#define OPSERVE_CORE_GRAPH_DIM_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/shape.h"

namespace opserve {

struct SizeExpr;

// A size while a model is compiled: a constant, or an expression in the symbols that stand for the
// free sizes of the model's inputs. It also has an example, which is its value for the request that
// caused the compilation.
//
// Arithmetic builds expressions. A comparison that the symbols do not settle is answered from the
// examples, and records a guard in the SymbolTable: the compiled graph will serve only sizes that
// give the same answer. Code that computes with Dims is therefore right for all the sizes it
// serves, without thinking about them. Only the thread that compiles may use a Dim.
class Dim {
 public:
  constexpr Dim() = default;
  template <std::integral T>
  // NOLINTNEXTLINE(google-explicit-constructor): a Dim stands in for an integer.
  constexpr Dim(T value) : example_(static_cast<int64_t>(value)) {}

  // Records no guard. Use it for messages and estimates, and never to decide what is computed.
  int64_t example() const { return example_; }

  bool is_constant() const;

  // Returns the example, and restricts the compiled graph to sizes that give this same value.
  int64_t Pin() const;

  // Equal for equal expressions of one table.
  std::string Key() const;

  // As for integers: division rounds toward zero, and the divisor must not be 0.
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator/(Dim a, Dim b);
  friend Dim operator%(Dim a, Dim b) { return b == -1 ? 0 : a - a / b * b; }
  Dim operator-() const { return 0 - *this; }
  Dim& operator+=(Dim other) { return *this = *this + other; }
  Dim& operator-=(Dim other) { return *this = *this - other; }
  Dim& operator*=(Dim other) { return *this = *this * other; }

  friend bool operator==(Dim a, Dim b);
  friend bool operator<(Dim a, Dim b);
  friend bool operator>(Dim a, Dim b) { return b < a; }
  friend bool operator<=(Dim a, Dim b) { return !(b < a); }
  friend bool operator>=(Dim a, Dim b) { return !(a < b); }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, Dim dim) {
    sink.Append(std::to_string(dim.example_));
  }

 private:
  friend class Sizes;
  friend class SymbolTable;

  int64_t example_ = 0;
  const SizeExpr* expr_ = nullptr;  // Null for a constant.
};

// These record no guard, so prefer them to a comparison.
Dim Min(Dim a, Dim b);
Dim Max(Dim a, Dim b);

// For a positive divisor.
Dim FloorDiv(Dim a, Dim b);
Dim CeilDiv(Dim a, Dim b);

// These say what the symbols prove, and record no guard. A "no" only means that it is not known.
bool AlwaysEqual(Dim a, Dim b);
bool NeverEqual(Dim a, Dim b);
bool AlwaysLess(Dim a, Dim b);
std::optional<Dim> ExactQuotient(Dim a, Dim b);

// Restricts the compiled graph to sizes for which `dim` lies in [low, high], as its example does.
void GuardRange(Dim dim, int64_t low, int64_t high);

// A shape, or any other list of Dims.
class Dims : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;
  // NOLINTNEXTLINE(google-explicit-constructor): likewise for a shape.
  Dims(const Shape& values) : std::vector<Dim>(values.begin(), values.end()) {}

  bool is_constant() const;
  Shape example() const;
  Shape Pin() const;

  // Where the lists differ, only one difference becomes a guard.
  friend bool operator==(const Dims& a, const Dims& b);
};

// Any other function of sizes, which is called again for each shape that is bound. Calls with equal
// names must compute the same thing. The result is empty if `function` refuses the examples; sizes
// that it refuses later are treated like those that fail a guard.
using SizeFunction = std::function<std::optional<int64_t>(std::span<const int64_t>)>;
std::optional<Dim> Apply(const std::string& name, const Dims& arguments, SizeFunction function);

// As the functions of these names in core/tensor/shape.h. ToString prints the examples.
bool WithinElementLimit(std::span<const Dim> shape);
Dim Product(std::span<const Dim> dims);
Dim ProductBefore(const Dims& shape, int64_t axis);
Dim ProductAfter(const Dims& shape, int64_t axis);
Dims RowMajorStrides(const Dims& shape);
Dims BroadcastStrides(const Dims& shape);
Dims Permute(const Dims& values, std::span<const int64_t> order);
std::string ToString(const Dims& dims);

// The value of every expression of one SymbolTable, for one set of input sizes. Immutable.
class Sizes {
 public:
  Sizes() = default;
  explicit Sizes(std::vector<int64_t> values) : values_(std::move(values)) {}

  int64_t Of(Dim dim) const;
  Shape Of(const Dims& dims) const;

 private:
  std::vector<int64_t> values_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_DIM_H_
