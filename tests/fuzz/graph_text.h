#ifndef OPSERVE_TESTS_FUZZ_GRAPH_TEXT_H_
#define OPSERVE_TESTS_FUZZ_GRAPH_TEXT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/attribute.h"
#include "core/tensor/tensor.h"

// A graph as one op per line, in the syntax of problem text:
//
//   conv2d Input=float32[1,8,5,5] Filter=const:float32[8,8,3,3] strides=[2,2]
//   split X=1 axis=int64[]{1} num=2 Out=2
//   concat X=[1,2]
//
// A number in an input slot is an earlier result, counted back from the latest. One in an output
// slot says how many variables it has. A tensor may stand for an attribute, and repeats its values.

namespace opserve::fuzz {

struct GraphLine {
  struct Input {
    std::string slot;
    TensorType type;
    bool constant = false;
    std::optional<Attribute> values;
  };

  std::string op;
  std::vector<Input> inputs;
  Attributes::Map settings;
};

// Leaves out the lines that do not parse.
std::vector<GraphLine> ParseGraphText(std::string_view text);

std::string FormatGraphText(const std::vector<GraphLine>& lines);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_GRAPH_TEXT_H_
