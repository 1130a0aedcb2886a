// Einstein summation, as transposes and matrix products from left to right.

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/ops/layers.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

constexpr std::string_view kEllipsis = "...";

// A tensor with a label for each dimension. Those that an ellipsis stands for are numbered from
// the right, with characters below every letter.
struct Term {
  ValueId value;
  std::string labels;
};

bool Holds(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

// Those of `labels` that are, or are not, among `others`.
std::string Filter(std::string labels, std::string_view others, bool among) {
  std::erase_if(labels, [&](char label) { return Holds(others, label) != among; });
  return labels;
}

absl::StatusOr<std::string> ParseLabels(std::string text, int64_t ellipsis_rank) {
  const size_t ellipsis = text.find(kEllipsis);
  if (ellipsis != text.npos) text.erase(ellipsis, kEllipsis.size());
  if (!std::ranges::all_of(text, absl::ascii_isalpha)) {
    return InvalidArgument("attribute 'equation' has a term ", Quote(text),
                           " with more than letters and one ellipsis");
  }
  for (int64_t i = 1; ellipsis != text.npos && i <= ellipsis_rank; ++i) {
    text.insert(ellipsis, 1, static_cast<char>(i));
  }
  return text;
}

Dims SizesOf(const OpContext& op, const Term& term, std::string_view labels) {
  const Dims shape = op.Type(term.value).shape;
  Dims sizes;
  // After a failed Emit there is no shape, and the sizes no longer matter.
  for (const char label : labels) {
    sizes.push_back(op.status().ok() ? shape[term.labels.find(label)] : 1);
  }
  return sizes;
}

ValueId Arrange(OpContext& op, const Term& term, std::string_view labels) {
  Ints order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return Transposed(op, term.value, order);
}

// Keeps one dimension for each label, along the diagonal where it is repeated.
absl::StatusOr<Term> TakeDiagonals(OpContext& op, Term term) {
  for (size_t first = 0; first < term.labels.size(); ++first) {
    const char label = term.labels[first];
    const size_t second = term.labels.find(label, first + 1);
    if (second == std::string::npos) continue;
    ABSL_RETURN_IF_ERROR(op.status());
    const Dims shape = op.Type(term.value).shape;
    const Dim side = shape[first];
    if (shape[second] != side) {
      return InvalidArgument("attribute 'equation' takes a diagonal of sides ", side, " and ",
                             shape[second]);
    }
    Ints order;
    std::string labels;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i == first || i == second) continue;
      order.push_back(static_cast<int64_t>(i));
      labels += term.labels[i];
    }
    Dims result = Permute(shape, order);
    const Dim others = Product(result);
    result.push_back(side);
    order.insert(order.end(), {static_cast<int64_t>(first), static_cast<int64_t>(second)});
    ValueId value = op.Reshape(Transposed(op, term.value, order), {1, others, side * side});
    if (side > 0) {
      value =
          op.Emit("unfold_nd", {value}, {{"kernel_shape", Ints{1}}, {"strides", Dims{side + 1}}});
    }
    return TakeDiagonals(op, {op.Reshape(value, result), labels + label});
  }
  return term;
}

// Sums over the labels that are not `needed`.
Term SumOut(OpContext& op, const Term& term, std::string_view needed) {
  const std::string kept = Filter(term.labels, needed, true);
  const std::string summed = Filter(term.labels, needed, false);
  if (summed.empty()) return term;
  const Dims shape = SizesOf(op, term, kept);
  const Dim count = Product(SizesOf(op, term, summed));
  ValueId value = Arrange(op, term, kept + summed);
  if (count != 1) {
    const ValueId ones = op.Constant({op.Type(term.value).dtype, {count}}, {1});
    value = op.Emit("matmul_v2", {op.Reshape(value, {Product(shape), count}), ones});
  }
  return {op.Reshape(value, shape), kept};
}

// Every label has one size in both terms.
Term Contract(OpContext& op, Term left, Term right, const std::string& needed) {
  left = SumOut(op, left, needed + right.labels);
  right = SumOut(op, right, needed + left.labels);
  const std::string shared = Filter(left.labels, right.labels, true);
  const std::string batch = Filter(shared, needed, true);
  const std::string summed = Filter(shared, needed, false);
  const std::string rows = Filter(left.labels, shared, false);
  const std::string columns = Filter(right.labels, shared, false);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    const auto size = [&](const std::string& labels) { return Product(SizesOf(op, term, labels)); };
    return op.Reshape(Arrange(op, term, batch + down + across),
                      {size(batch), size(down), size(across)});
  };
  const bool flipped = right.labels == batch + columns + summed;
  const ValueId x = matrices(left, rows, summed);
  const ValueId y = flipped ? matrices(right, columns, summed) : matrices(right, summed, columns);
  Dims shape = SizesOf(op, left, batch + rows);
  for (const Dim size : SizesOf(op, right, columns)) shape.push_back(size);
  return {op.Reshape(op.Emit("matmul_v2", {x, y}, {{"trans_y", flipped}}), shape),
          batch + rows + columns};
}

absl::StatusOr<std::vector<Term>> ParseTerms(OpContext& op, const std::string& text) {
  const std::vector<ValueId>& operands = op.Inputs("Operands");
  const Strings parts = absl::StrSplit(text, ',');
  if (parts.size() != operands.size()) {
    return InvalidArgument("attribute 'equation' has ", parts.size(), " terms for ",
                           operands.size(), " operands");
  }
  std::vector<Term> terms;
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t rank = op.Type(operands[i]).rank();
    const int64_t letters = std::ranges::count_if(parts[i], absl::ascii_isalpha);
    ABSL_ASSIGN_OR_RETURN(std::string labels, ParseLabels(parts[i], rank - letters));
    if (std::ssize(labels) != rank) {
      return InvalidArgument("attribute 'equation' has the term ", Quote(parts[i]),
                             " for an operand of ", rank, " dimensions");
    }
    terms.push_back({operands[i], std::move(labels)});
  }
  return terms;
}

// Without a right side, the result has the ellipsis and then the labels that occur once, sorted.
absl::StatusOr<std::string> ParseResult(const Strings& sides, const std::vector<Term>& terms) {
  std::map<char, int> counts;
  for (const Term& term : terms) {
    for (const char label : term.labels) ++counts[label];
  }
  int64_t ellipsis_rank = 0;
  std::string implicit(kEllipsis);
  for (const auto& [label, count] : counts) {
    if (!absl::ascii_isalpha(label)) {
      ++ellipsis_rank;
    } else if (count == 1) {
      implicit += label;
    }
  }
  ABSL_ASSIGN_OR_RETURN(std::string labels,
                        ParseLabels(sides.size() > 1 ? sides[1] : implicit, ellipsis_rank));
  for (const char label : labels) {
    if (counts.erase(label) == 0) {
      return InvalidArgument("attribute 'equation' has a result with the label ",
                             Quote(std::string(1, label)), " twice, or in no operand");
    }
  }
  return labels;
}

// Drops each dimension of size 1 whose label has another size elsewhere, which broadcasts it.
absl::Status DropBroadcasts(OpContext& op, std::vector<Term>& terms) {
  std::map<char, Dim> sizes;
  for (const Term& term : terms) {
    const Dims shape = SizesOf(op, term, term.labels);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      if (const Dim known = sizes.emplace(term.labels[i], shape[i]).first->second;
          known != shape[i]) {
        return InvalidArgument("attribute 'equation' gives one label to dimensions of ", known,
                               " and ", shape[i]);
      }
    }
  }
  for (Term& term : terms) {
    std::string kept = term.labels;
    std::erase_if(kept, [&](char label) {
      return sizes.contains(label) && SizesOf(op, term, std::string(1, label))[0] == 1;
    });
    term = SumOut(op, term, kept);
  }
  return absl::OkStatus();
}

absl::Status InferEinsum(OpContext& op) {
  constexpr size_t kMaxOperands = 64;
  if (op.Inputs("Operands").size() > kMaxOperands) {
    return Unimplemented("input Operands has more than ", kMaxOperands, " tensors");
  }
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "Operands"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Operands"}));
  std::string equation = op.attrs().String("equation");
  std::erase(equation, ' ');
  const Strings sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  ABSL_ASSIGN_OR_RETURN(std::vector<Term> terms, ParseTerms(op, sides[0]));
  ABSL_ASSIGN_OR_RETURN(const std::string result, ParseResult(sides, terms));
  for (Term& term : terms) {
    ABSL_ASSIGN_OR_RETURN(term, TakeDiagonals(op, term));
  }
  ABSL_RETURN_IF_ERROR(DropBroadcasts(op, terms));
  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    product = Contract(op, product, terms[i], needed);
  }
  op.Replace(Arrange(op, SumOut(op, product, result), result));
  return absl::OkStatus();
}

}  // namespace

std::vector<OpSchema> EinsumOps() {
  return {OpSchema("einsum")
              .Doc("Sums of products, as numpy.einsum. Operands are multiplied from left to right.")
              .Input("Operands", "Tensors of one dtype.", kDuplicable)
              .Output("Out", "The result.")
              .Output("InnerCache", "Not computed.", kIntermediate | kDuplicable)
              .Output("XShape", "Not computed.", kIntermediate | kDuplicable)
              .Attr(StringAttr("equation", "Such as `bij,bjk->bik`."))
              .Heavy()
              .Infer(InferEinsum)};
}

}  // namespace opserve
