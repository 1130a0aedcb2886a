#include "core/graph/dim.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/numbers.h"
#include "core/graph/symbol_table.h"

namespace opserve {
namespace {

SymbolTable* TableOf(Dim a, Dim b = 0) { return SymbolTable::Of(std::array{a, b}); }

uint64_t Bits(Dim dim) { return static_cast<uint64_t>(dim.example()); }

}  // namespace

bool Dim::is_constant() const {
  return expr_ == nullptr || TableOf(*this)->Simplify(*this).expr_ == nullptr;
}

int64_t Dim::Pin() const { return expr_ == nullptr ? example_ : TableOf(*this)->Pin(*this); }

std::string Dim::Key() const {
  return SymbolTable::KeyOf(expr_ == nullptr ? *this : TableOf(*this)->Simplify(*this));
}

Dim operator+(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? Bits(a) + Bits(b) : table->Add(a, 1, b);
}

Dim operator-(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? Bits(a) - Bits(b) : table->Add(a, -1, b);
}

Dim operator*(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? Bits(a) * Bits(b) : table->Multiply(a, b);
}

Dim operator/(Dim a, Dim b) {
  if (b == -1) return -a;
  if (TableOf(a, b) == nullptr || b < 0) return a.Pin() / b.Pin();
  return a < 0 ? CeilDiv(a, b) : FloorDiv(a, b);
}

bool operator==(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? a.example_ == b.example_ : table->Equal(a, b);
}

bool operator<(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? a.example_ < b.example_ : table->Less(a, b);
}

Dim Min(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? std::min(a, b) : table->Extreme(SizeExpr::Kind::kMin, a, b);
}

Dim Max(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? std::max(a, b) : table->Extreme(SizeExpr::Kind::kMax, a, b);
}

Dim FloorDiv(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? a / b - (a % b < 0 ? 1 : 0) : table->FloorDiv(a, b);
}

Dim CeilDiv(Dim a, Dim b) {
  if (TableOf(a, b) == nullptr) return CeilDiv(a.example(), b.example());
  return ExactQuotient(a, b).value_or(FloorDiv(a - 1, b) + 1);
}

bool AlwaysEqual(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  if (table == nullptr || a.example() != b.example()) return a.example() == b.example();
  const auto [low, high] = table->BoundsOfDifference(a, b);
  return low == high;
}

bool NeverEqual(Dim a, Dim b) { return AlwaysLess(a, b) || AlwaysLess(b, a); }

bool AlwaysLess(Dim a, Dim b) {
  SymbolTable* const table = TableOf(a, b);
  return table == nullptr ? a < b : table->BoundsOfDifference(a, b).high < 0;
}

std::optional<Dim> ExactQuotient(Dim a, Dim b) {
  if (SymbolTable* const table = TableOf(a, b)) return table->ExactQuotient(a, b);
  return b != 0 && a % b == 0 ? std::optional(a / b) : std::nullopt;
}

void GuardRange(Dim dim, int64_t low, int64_t high) {
  if (SymbolTable* const table = TableOf(dim)) {
    table->Less(dim, low);
    table->Less(high, dim);
  }
}

bool Dims::is_constant() const { return std::ranges::all_of(*this, &Dim::is_constant); }

Shape Dims::example() const {
  Shape values(size());
  std::ranges::transform(*this, values.begin(), &Dim::example);
  return values;
}

Shape Dims::Pin() const {
  Shape values(size());
  std::ranges::transform(*this, values.begin(), &Dim::Pin);
  return values;
}

bool operator==(const Dims& a, const Dims& b) {
  if (a.size() != b.size()) return false;
  std::optional<size_t> differing;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].example() == b[i].example()) continue;
    if (NeverEqual(a[i], b[i])) return false;
    differing = i;
  }
  return differing ? a[*differing] == b[*differing] : std::ranges::equal(a, b);
}

std::optional<Dim> Apply(const std::string& name, const Dims& arguments, SizeFunction function) {
  const std::optional<int64_t> example = function(arguments.example());
  SymbolTable* const table = SymbolTable::Of(arguments);
  if (!example || table == nullptr) return example;
  return table->Apply(name, arguments, std::move(function), *example);
}

bool WithinElementLimit(std::span<const Dim> shape) {
  // A refusal needs no guard, since nothing is compiled from a tensor that is too large.
  if (!WithinElementLimit(Dims(shape.begin(), shape.end()).example())) return false;
  Dim product = 1;
  for (const Dim dim : shape) product *= dim > 0 ? dim : 1;
  return product <= kMaxElements;
}

Dim Product(std::span<const Dim> dims) {
  Dim product = 1;
  for (const Dim dim : dims) product *= dim;
  return product;
}

Dim ProductBefore(const Dims& shape, int64_t axis) { return Product(std::span(shape).first(axis)); }

Dim ProductAfter(const Dims& shape, int64_t axis) {
  return Product(std::span(shape).subspan(axis + 1));
}

Dims RowMajorStrides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Dims BroadcastStrides(const Dims& shape) {
  Dims strides = RowMajorStrides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  return strides;
}

Dims Permute(const Dims& values, std::span<const int64_t> order) {
  Dims permuted;
  for (const int64_t axis : order) permuted.push_back(values[axis]);
  return permuted;
}

std::string ToString(const Dims& dims) { return ToString(dims.example()); }

int64_t Sizes::Of(Dim dim) const {
  return dim.expr_ == nullptr ? dim.example_ : values_[dim.expr_->id];
}

Shape Sizes::Of(const Dims& dims) const {
  Shape values(dims.size());
  std::ranges::transform(dims, values.begin(), [this](Dim dim) { return Of(dim); });
  return values;
}

}  // namespace opserve
