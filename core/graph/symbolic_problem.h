#ifndef OPSERVE_CORE_GRAPH_SYMBOLIC_PROBLEM_H_
#define OPSERVE_CORE_GRAPH_SYMBOLIC_PROBLEM_H_

#include <string>
#include <utility>

#include "core/graph/dim.h"
#include "core/graph/problem.h"

// Types and problems while a model is compiled, when their sizes may be symbolic.

namespace opserve {

// As TensorType.
struct SymbolicType {
  SymbolicType() = default;
  // NOLINTBEGIN(google-explicit-constructor): a TensorType is the case without symbols.
  SymbolicType(DType dtype, Dims shape = {}, Layout layout = Layout::kPlain)
      : dtype(dtype), shape(std::move(shape)), layout(layout) {}
  SymbolicType(const TensorType& type) : SymbolicType(type.dtype, type.shape, type.layout) {}
  // NOLINTEND(google-explicit-constructor)

  int64_t rank() const { return std::ssize(shape); }
  Dim elements() const { return Product(shape); }

  SymbolicType WithShape(Dims other) const { return {dtype, std::move(other)}; }
  SymbolicType WithLayout(Layout other) const { return {dtype, shape, other}; }

  // As the methods of Dim.
  TensorType example() const { return {dtype, shape.example(), layout}; }
  TensorType Pin() const { return {dtype, shape.Pin(), layout}; }
  std::string Key() const;

  TensorType At(const Sizes& sizes) const { return {dtype, sizes.Of(shape), layout}; }

  DType dtype = DType::kFloat32;
  Dims shape;
  Layout layout = Layout::kPlain;
};

inline std::string ToString(const SymbolicType& type) { return ToString(type.example()); }
absl::Status Validate(const SymbolicType& type);

using SymbolicOperand = BasicOperand<SymbolicType>;
using SymbolicProblem = BasicProblem<SymbolicType>;

// As the methods of Dim. A key tells apart problems that differ in more than their constants'
// values.
Problem ExampleOf(const SymbolicProblem& problem);
Problem Pin(const SymbolicProblem& problem);
std::string KeyOf(const SymbolicProblem& problem);

// The problem for one set of input sizes. Any thread may call it.
Problem ProblemAt(const SymbolicProblem& problem, const Sizes& sizes);

// Every size in the problem: the dimensions of its inputs and outputs, then those in attributes.
Dims SizesIn(const SymbolicProblem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_SYMBOLIC_PROBLEM_H_
