#include "core/formats/problem_text/shape_rule.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "core/base/suggest.h"
#include "core/formats/problem_text/restore_attrs.h"
#include "core/graph/typed_graph_builder.h"

namespace opserve::problem_text {
namespace {

absl::StatusOr<Tensor> Zeros(const TensorType& type, HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                        Tensor::Allocate(type.WithLayout(Layout::kPlain), allocator, "a constant"));
  std::fill_n(tensor.data(), type.bytes(), std::byte{0});
  return tensor;
}

absl::StatusOr<Tensor> ListedTensor(const ProblemSyntax::Input& input, HostAllocator& allocator) {
  const std::optional<Attribute> numbers =
      input.values ? Coerce(*input.values, AttrType::kFloats) : std::nullopt;
  if (!numbers || std::ssize(std::get<Floats>(*numbers)) != input.type.elements()) {
    return InvalidArgument("shapes depend on this input, so its ", input.type.elements(),
                           " values must follow in braces, as in int64[2]{4,8}");
  }
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Zeros(input.type, allocator));
  const Ints* const ints = std::get_if<Ints>(&*input.values);
  for (int64_t i = 0; i < input.type.elements(); ++i) {
    ints != nullptr ? StoreInt(input.type.dtype, tensor.data(), i, (*ints)[i])
                    : StoreFloat(input.type.dtype, tensor.data(), i, std::get<Floats>(*numbers)[i]);
  }
  return tensor;
}

// Builds a graph of one op from the parsed text, and extracts its problems.
class ShapeRuleRunner {
 public:
  ShapeRuleRunner(const ProblemSyntax& syntax, const OpSchema& schema, const OpRegistry& ops,
                  HostAllocator& allocator)
      : syntax_(syntax),
        schema_(schema),
        allocator_(allocator),
        builder_(ops, allocator, [this](const Problem& problem) { return Fold(problem); }),
        node_{.schema = &schema, .inputs = SlotValues(schema.inputs().size())} {}

  absl::StatusOr<std::vector<Problem>> Run() && {
    for (const ProblemSyntax::Input& input : syntax_.inputs) {
      if (input.slot != kEpilogueSlot) {
        ABSL_RETURN_IF_ERROR(input.token.Annotate(Bind(input)));
      }
    }
    ABSL_RETURN_IF_ERROR(syntax_.op.Annotate(CheckRequiredInputs()));
    ABSL_RETURN_IF_ERROR(ResolveAttrs());
    if (schema_.eager()) {
      ABSL_RETURN_IF_ERROR(CheckUndeclared({}));
      return std::vector<Problem>();
    }
    NameOutputs();
    const absl::StatusOr<SlotValues> outputs = builder_.AddOp(node_);
    if (!outputs.ok()) return TokenNamedIn(outputs.status()).Annotate(outputs.status());
    const auto joined = std::views::join(*outputs);
    TypedGraph graph = std::move(builder_).Finish({joined.begin(), joined.end()});
    ABSL_RETURN_IF_ERROR(ApplyOutputTypes(graph));
    ABSL_ASSIGN_OR_RETURN(std::vector<Problem> problems, ProblemsOf(graph));
    ABSL_RETURN_IF_ERROR(CheckUndeclared(problems.empty() ? Attributes() : problems.back().attrs));
    return problems;
  }

 private:
  // A problem depends only on the types of folded constants, so zeros will do.
  absl::StatusOr<std::vector<Tensor>> Fold(const Problem& problem) {
    std::vector<Tensor> results;
    for (const TensorType& type : problem.outputs) {
      ABSL_ASSIGN_OR_RETURN(results.emplace_back(), Zeros(type, allocator_));
    }
    return results;
  }

  absl::Status Bind(const ProblemSyntax::Input& input) {
    const size_t slot = FindSlot(schema_.inputs(), input.slot);
    if (slot == schema_.inputs().size()) {
      Strings known;
      for (const SlotSpec& spec : schema_.inputs()) known.push_back(spec.name);
      return InvalidArgument(schema_.name(), " has no input ", Quote(input.slot),
                             Suggest(input.slot, known));
    }
    const SlotSpec& spec = schema_.inputs()[slot];
    std::vector<ValueId>& values = node_.inputs[slot];
    if (!values.empty() && !spec.is(kDuplicable)) {
      return InvalidArgument("input ", spec.name, " is given twice");
    }
    if (spec.is(kPlanTime)) {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor, ListedTensor(input, allocator_));
      values.push_back(builder_.AddConstant(std::move(tensor)));
      return absl::OkStatus();
    }
    if (input.values) return InvalidArgument("only an input on which shapes depend takes values");
    // A constant is added as an input, or else the rule would act on its placeholder zeros.
    values.push_back(builder_.AddInput(input.type));
    if (input.constant) constants_.push_back(values.back());
    return absl::OkStatus();
  }

  absl::Status CheckRequiredInputs() const {
    for (size_t slot = 0; slot < node_.inputs.size(); ++slot) {
      const SlotSpec& spec = schema_.inputs()[slot];
      if (spec.is(kOptional) || !node_.inputs[slot].empty()) continue;
      return InvalidArgument("the required input ", spec.name, " is missing; give it as ",
                             spec.name, "=DTYPE[SHAPE]");
    }
    return absl::OkStatus();
  }

  absl::Status ResolveAttrs() {
    Attributes given;
    for (const ProblemSyntax::Attr& attr : syntax_.attrs) {
      const absl::StatusOr<const AttrSpec*> spec = schema_.FindAttr(attr.name);
      if (!spec.ok() && !syntax_.outputs.empty()) {
        undeclared_.push_back(&attr);
        continue;
      }
      ABSL_RETURN_IF_ERROR(
          attr.token.Annotate(spec.ok() ? (*spec)->Accept(attr.value).status() : spec.status()));
      given.Set(attr.name, attr.value);
    }
    absl::StatusOr<Attributes> resolved = schema_.Resolve(given);
    if (!resolved.ok()) return syntax_.op.Annotate(resolved.status());
    node_.attrs = *std::move(resolved);
    return absl::OkStatus();
  }

  // The text may have an attribute that the schema does not declare, provided that the shape rule
  // adds the same one with the same value.
  absl::Status CheckUndeclared(const Attributes& canonical) const {
    for (const ProblemSyntax::Attr* attr : undeclared_) {
      const Attribute* const made = canonical.Find(attr->name);
      if (made == nullptr) return attr->token.Annotate(schema_.FindAttr(attr->name).status());
      if (ToString(*made) != ToString(attr->value)) {
        return attr->token.Annotate(InvalidArgument("the other fields make it ", ToString(*made)));
      }
    }
    return absl::OkStatus();
  }

  int64_t PieceCount() const {
    constexpr int64_t kMaxPieces = 4096;
    const auto* const sections = std::get_if<Ints>(node_.attrs.Find("sections"));
    if (sections != nullptr && !sections->empty()) return std::ssize(*sections);
    const auto* const number = std::get_if<int64_t>(node_.attrs.Find("num"));
    return number == nullptr ? 1 : std::clamp<int64_t>(*number, 1, kMaxPieces);
  }

  // Every required slot gets an output. Further outputs in the text go to lists and optional slots.
  void NameOutputs() {
    const auto required = [](const SlotSpec& spec) { return !spec.is(kOptional); };
    int64_t spare =
        std::ssize(syntax_.outputs) - std::ranges::count_if(schema_.outputs(), required);
    for (const SlotSpec& spec : schema_.outputs()) {
      int64_t count = required(spec) ? 1 : 0;
      if (syntax_.outputs.empty() && required(spec) && spec.is(kDuplicable)) count = PieceCount();
      if (spare > 0 && !spec.is(kIntermediate)) {
        const int64_t extra = spec.is(kDuplicable) ? spare : 1 - count;
        count += extra;
        spare -= extra;
      }
      node_.outputs.emplace_back(count, kNoValue);
    }
  }

  // Finds the token that an error is about. Shape rules write "attribute 'axis'" or "input X".
  Token TokenNamedIn(const absl::Status& status) const {
    for (const ProblemSyntax::Attr& attr : syntax_.attrs) {
      if (absl::StrContains(status.message(), Quote(attr.name))) return attr.token;
    }
    for (const ProblemSyntax::Input& input : syntax_.inputs) {
      if (absl::StrContains(status.message(), absl::StrCat("input ", input.slot))) {
        return input.token;
      }
    }
    return syntax_.op;
  }

  // Checks the text's outputs against the rule's, and copies their types into the problems. Layouts
  // are not compared, since they only record how some graph stored the outputs.
  absl::Status ApplyOutputTypes(TypedGraph& graph) const {
    if (syntax_.outputs.empty()) return absl::OkStatus();
    if (syntax_.outputs.size() != graph.outputs.size()) {
      return syntax_.outputs.back().token.Annotate(InvalidArgument(
          "the op has ", graph.outputs.size(), " outputs, not ", syntax_.outputs.size()));
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const auto& [token, type] = syntax_.outputs[i];
      const TensorType made = graph.values[graph.outputs[i]].type.Pin();
      if (type.dtype != made.dtype ||
          (IsReduction(schema_) ? type.elements() != made.elements() : type.shape != made.shape)) {
        return token.Annotate(InvalidArgument("the output is ", ToString(made)));
      }
      for (TypedNode& node : graph.nodes) {
        const auto found = std::ranges::find(node.outputs, graph.outputs[i]);
        if (found != node.outputs.end()) node.problem.outputs[found - node.outputs.begin()] = type;
      }
    }
    return absl::OkStatus();
  }

  // Leaves out views, and the steps of a decomposition that planning would fold.
  absl::StatusOr<std::vector<Problem>> ProblemsOf(TypedGraph& graph) const {
    std::vector<bool> known;
    for (const TypedValue& value : graph.values) known.push_back(static_cast<bool>(value.constant));
    for (const ValueId id : constants_) known[id] = true;
    std::vector<Problem> problems;
    for (TypedNode& node : graph.nodes) {
      Problem problem = Pin(node.problem);
      if (std::ranges::all_of(node.inputs, [&](ValueId id) { return known[id]; }) &&
          problem.schema->folds() && &node != &graph.nodes.back()) {
        for (const ValueId id : node.outputs) known[id] = true;
        continue;
      }
      if (node.view) continue;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        Operand& input = problem.inputs[i];
        ABSL_ASSIGN_OR_RETURN(
            input, MakeOperand(input.slot, input.type, known[node.inputs[i]], allocator_));
      }
      problems.push_back(std::move(problem));
    }
    return problems;
  }

  const ProblemSyntax& syntax_;
  const OpSchema& schema_;
  HostAllocator& allocator_;
  TypedGraphBuilder builder_;
  Node node_;
  std::vector<ValueId> constants_;
  std::vector<const ProblemSyntax::Attr*> undeclared_;
};

}  // namespace

absl::StatusOr<std::vector<Problem>> ApplyShapeRule(const ProblemSyntax& syntax,
                                                    const OpSchema& schema, const OpRegistry& ops,
                                                    HostAllocator& allocator) {
  const ProblemSyntax restored = RestoreAttrs(syntax, schema);
  return ShapeRuleRunner(restored, schema, ops, allocator).Run();
}

absl::StatusOr<Operand> MakeOperand(std::string_view slot, const TensorType& type, bool constant,
                                    HostAllocator& allocator) {
  Operand operand{slot, type};
  if (constant) {
    ABSL_ASSIGN_OR_RETURN(operand.constant, Zeros(type, allocator));
  }
  return operand;
}

}  // namespace opserve::problem_text
