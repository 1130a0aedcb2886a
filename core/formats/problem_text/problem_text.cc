#include "core/formats/problem_text/problem_text.h"

#include <algorithm>
#include <cmath>

#include "core/formats/problem_text/shape_rule.h"
#include "core/formats/problem_text/syntax.h"
#include "core/ops/reorder.h"

namespace opserve {
namespace {

using problem_text::MakeOperand;
using problem_text::ProblemSyntax;

// Checks that an operand of an elementwise step broadcasts to the result.
absl::Status CheckBroadcasts(const ProblemSyntax::Input& input, const TensorType& output) {
  const auto fits = [](int64_t size, int64_t full) { return size == 1 || size == full; };
  if (input.type.dtype == output.dtype &&
      std::ranges::equal(input.type.shape, output.shape, fits)) {
    return absl::OkStatus();
  }
  return input.token.Annotate(InvalidArgument("it must have the dtype and rank of the result, ",
                                              ToString(output), ", and broadcast to its shape"));
}

// `positions` maps each input of the text to its index in the problem, or to -1 if no step may read
// it.
absl::Status AddSteps(const ProblemSyntax& syntax, const std::vector<int>& positions,
                      Problem& problem) {
  for (auto [token, step] : syntax.epilogue) {
    if (problem.outputs.size() != 1 || problem.output().dtype == DType::kBool ||
        problem.fixed_layouts) {
      return token.Annotate(InvalidArgument("no step can follow ", problem.schema->name()));
    }
    if (step.binary()) {
      if (step.operand < 0 || step.operand >= std::ssize(positions) ||
          positions[step.operand] < 0) {
        return token.Annotate(InvalidArgument("#", step.operand, " must be an input in slot ",
                                              kEpilogueSlot, "; the inputs count from 0"));
      }
      step.operand = positions[step.operand];
    }
    problem.epilogue.push_back(step);
  }
  return absl::OkStatus();
}

absl::Status AddEpilogue(const ProblemSyntax& syntax, Problem& problem, HostAllocator& allocator,
                         bool reads_any_input) {
  std::vector<int> positions;
  for (const ProblemSyntax::Input& input : syntax.inputs) {
    const int index = static_cast<int>(positions.size());
    positions.push_back(reads_any_input ? index : -1);
    if (input.slot != kEpilogueSlot) continue;
    if (std::ranges::none_of(syntax.epilogue, [index](const ProblemSyntax::Step& entry) {
          return entry.step.binary() && entry.step.operand == index;
        })) {
      return input.token.Annotate(
          InvalidArgument("no step reads it; add one like | add(#", index, ")"));
    }
    ABSL_RETURN_IF_ERROR(CheckBroadcasts(input, problem.output()));
    positions.back() = static_cast<int>(problem.inputs.size());
    ABSL_ASSIGN_OR_RETURN(problem.inputs.emplace_back(),
                          MakeOperand(kEpilogueSlot, input.type, input.constant, allocator));
  }
  return AddSteps(syntax, positions, problem);
}

absl::StatusOr<Problem> ReadReorder(const ProblemSyntax& syntax) {
  if (syntax.inputs.size() != 1 || syntax.inputs[0].slot != "X" || !syntax.attrs.empty() ||
      syntax.outputs.size() != 1) {
    return syntax.op.Annotate(InvalidArgument("expected reorder X=TYPE -> TYPE:LAYOUT"));
  }
  const TensorType& from = syntax.inputs[0].type;
  const auto& [token, to] = syntax.outputs[0];
  if (from.WithLayout(to.layout) != to || from.layout == to.layout) {
    return token.Annotate(InvalidArgument("it must be input X in another layout"));
  }
  return ReorderProblem(from, to.layout);
}

// The shape rules of these ops replace their attributes by an origin, a shape and strides. The
// rules do not accept that form as input, so it is read directly.
bool IsStridedGather(const ProblemSyntax& syntax) {
  constexpr auto kOps = std::to_array({"expand_v2", "slice", "strided_slice", "tile"});
  return std::ranges::count(kOps, syntax.op.text) > 0 && syntax.FindAttr("origin") != nullptr;
}

absl::StatusOr<Problem> ReadStridedGather(const ProblemSyntax& syntax, const OpSchema& schema,
                                          HostAllocator& allocator) {
  Problem problem{.schema = &schema};
  for (const ProblemSyntax::Attr& attr : syntax.attrs) problem.attrs.Set(attr.name, attr.value);
  const auto* const origin = std::get_if<int64_t>(problem.attrs.Find("origin"));
  const auto* const shape = std::get_if<Ints>(problem.attrs.Find("shape"));
  const auto* const strides = std::get_if<Ints>(problem.attrs.Find("strides"));
  const std::string& slot = schema.inputs()[0].name;
  if (syntax.inputs.size() != 1 || syntax.inputs[0].slot != slot || syntax.attrs.size() != 3 ||
      origin == nullptr || shape == nullptr || strides == nullptr ||
      shape->size() != strides->size() || syntax.outputs.size() != 1) {
    return syntax.op.Annotate(InvalidArgument("with an origin, expected ", slot,
                                              "=TYPE origin=N shape=[...] strides=[...] -> TYPE"));
  }
  const TensorType& input = syntax.inputs[0].type;
  const auto& [token, output] = syntax.outputs[0];
  if (std::ranges::any_of(*shape, [](int64_t size) { return size < 0; }) ||
      !WithinElementLimit(*shape) || Product(*shape) != output.elements() ||
      output.dtype != input.dtype) {
    return token.Annotate(InvalidArgument("it must have the input's dtype and as many elements as ",
                                          "attribute 'shape', ", ToString(*shape)));
  }
  // Doubles cannot overflow here, and are exact for offsets anywhere near the input's size.
  auto lowest = static_cast<double>(*origin);
  double highest = lowest;
  for (size_t i = 0; i < shape->size(); ++i) {
    const double reach = static_cast<double>((*strides)[i]) * static_cast<double>((*shape)[i] - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  if (output.elements() > 0 && (lowest < 0 || highest >= static_cast<double>(input.elements()))) {
    return syntax.FindAttr("strides")->token.Annotate(
        OutOfRange("the walk leaves the ", input.elements(), " elements of input ", slot));
  }
  ABSL_ASSIGN_OR_RETURN(problem.inputs.emplace_back(),
                        MakeOperand(slot, input, syntax.inputs[0].constant, allocator));
  problem.outputs = {output};
  return problem;
}

// Whether this is the canonical text of a pointwise op, whose first step is the op itself.
bool IsPointwiseChain(const ProblemSyntax& syntax, const OpSchema& schema, const OpRegistry& ops,
                      HostAllocator& allocator) {
  if (!syntax.attrs.empty() || syntax.epilogue.empty() || syntax.outputs.size() != 1) {
    return false;
  }
  // These are pointwise, but the probe below would miss them: with default attributes they do
  // nothing or are refused.
  constexpr auto kNeedAttributes = std::to_array({"clip", "pow", "prelu", "scale"});
  if (std::ranges::count(kNeedAttributes, schema.name()) > 0) return true;
  ProblemSyntax probe{.op = syntax.op};
  for (const SlotSpec& slot : schema.inputs()) {
    if (!slot.is(kOptional)) probe.inputs.push_back({syntax.op, slot.name, {DType::kFloat32, {2}}});
  }
  const auto problems = problem_text::ApplyShapeRule(probe, schema, ops, allocator);
  return problems.ok() && problems->size() == 1 && problems->front().pointwise &&
         problems->front().schema == &schema;
}

absl::StatusOr<Problem> ReadPointwiseChain(const ProblemSyntax& syntax, const OpSchema& schema,
                                           HostAllocator& allocator) {
  Problem problem{.schema = &schema, .outputs = {syntax.outputs[0].type}, .pointwise = true};
  for (const ProblemSyntax::Input& input : syntax.inputs) {
    if (input.slot == kEpilogueSlot) continue;
    const size_t slot = problem.inputs.size();
    if (FindSlot(schema.inputs(), input.slot) != slot || slot == schema.inputs().size() ||
        &input != &syntax.inputs[slot]) {
      return input.token.Annotate(InvalidArgument("expected the inputs of ", schema.name(),
                                                  " in order, then those of its steps"));
    }
    ABSL_RETURN_IF_ERROR(CheckBroadcasts(input, problem.output()));
    ABSL_ASSIGN_OR_RETURN(
        problem.inputs.emplace_back(),
        MakeOperand(schema.inputs()[slot].name, input.type, input.constant, allocator));
  }
  if (problem.inputs.empty()) return syntax.op.Annotate(InvalidArgument("input X is missing"));
  return problem;
}

absl::StatusOr<std::vector<Problem>> AsList(absl::StatusOr<Problem> problem) {
  if (!problem.ok()) return problem.status();
  return std::vector{*std::move(problem)};
}

}  // namespace

absl::StatusOr<std::vector<Problem>> ParseProblems(std::string_view text, const OpRegistry& ops,
                                                   HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(const ProblemSyntax syntax, problem_text::Read(text));
  absl::StatusOr<std::vector<Problem>> problems;
  bool chain = false;
  if (syntax.op.text == ReorderSchema().name()) {
    problems = AsList(ReadReorder(syntax));
  } else if (const absl::StatusOr<const OpSchema*> schema = ops.Find(syntax.op.text);
             !schema.ok()) {
    return syntax.op.Annotate(schema.status());
  } else if (IsStridedGather(syntax)) {
    problems = AsList(ReadStridedGather(syntax, **schema, allocator));
  } else {
    chain = IsPointwiseChain(syntax, **schema, ops, allocator);
    problems = chain ? AsList(ReadPointwiseChain(syntax, **schema, allocator))
                     : problem_text::ApplyShapeRule(syntax, **schema, ops, allocator);
  }
  if (!problems.ok() || problems->empty()) return problems;
  ABSL_RETURN_IF_ERROR(AddEpilogue(syntax, problems->back(), allocator, chain));
  for (Problem& problem : *problems) problem.math = syntax.math;
  return problems;
}

}  // namespace opserve
