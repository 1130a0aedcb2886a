#include "core/compiler/compiler.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/compiler/folding.h"
#include "core/compiler/kernel_chooser.h"
#include "core/compiler/passes/fuse_epilogues.h"
#include "core/compiler/passes/narrow_weights.h"
#include "core/compiler/passes/precision.h"
#include "core/compiler/passes/simplify.h"
#include "core/compiler/passes/size_folding.h"
#include "core/compiler/passes/specialize.h"
#include "core/compiler/passes/tied_weights.h"
#include "core/compiler/passes/widen_halves.h"
#include "core/compiler/rounding.h"

namespace opserve {
namespace {

using Kind = SegmentInput::Kind;

// A size is fixed if the model's file declares it, and the request agrees.
FreeSizes UndeclaredSizes(const Model& model, const Segment& segment,
                          std::span<const SegmentInput> inputs) {
  FreeSizes free;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape sizes;
    AppendSizes(inputs[i].kind, inputs[i].tensor, sizes);
    const std::optional<TensorType>& declared = model.graph().values[segment.inputs[i].id].declared;
    const Shape fixed = inputs[i].kind == Kind::kFeed && declared ? declared->shape : Shape();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      free.push_back(fixed.size() != sizes.size() || fixed[axis] != sizes[axis]);
    }
  }
  return free;
}

// The inputs of a segment, with symbols for their free sizes.
struct SymbolicInputs {
  // With `general`, the symbols assume nothing that would only make a compiled graph simpler.
  SymbolicInputs(std::span<const SegmentInput> inputs, const FreeSizes& free,
                 bool general = false) {
    // Feeds of one rank that agree along an axis usually always do, as the caches of a decoder's
    // layers do. With one symbol for them all, the layers share their work when they are bound.
    std::map<std::tuple<size_t, size_t, int64_t>, Dim> shared;
    for (const auto& [kind, tensor] : inputs) {
      Shape examples;
      AppendSizes(kind, tensor, examples);
      Dims sizes;
      for (const int64_t example : examples) {
        Dim size = example;
        if (free[signature.size()] && kind == Kind::kFeed && !general) {
          const auto [known, is_new] = shared.try_emplace({examples.size(), sizes.size(), example});
          size = is_new ? known->second = symbols->NewSymbol(example) : known->second;
        } else if (free[signature.size()]) {
          size = symbols->NewSymbol(example, /*may_be_one=*/general);
        }
        signature.push_back(sizes.emplace_back(size));
      }
      TypedValue& value = values.emplace_back(tensor.type());
      if (kind == Kind::kConstant) {
        value.constant = tensor;
      } else {
        (kind == Kind::kFeed ? value.type.shape : value.elements) = std::move(sizes);
      }
    }
  }

  size_t CountFree() const {
    return std::ranges::count_if(signature, [](Dim size) { return !size.is_constant(); });
  }

  std::unique_ptr<SymbolTable> symbols = std::make_unique<SymbolTable>();
  Dims signature;
  std::vector<TypedValue> values;
};

Evaluator EvaluatorFor(const Model& model, const Platform& platform) {
  return [&](const Problem& problem) { return EvaluateOnce(problem, platform, *model.weights()); };
}

absl::StatusOr<TypedGraph> RunShapeRules(const Model& model, const Segment& segment,
                                         const SymbolicInputs& inputs,
                                         const CompileContext& context) {
  const Platform& platform = context.platform;
  const Evaluator evaluate = EvaluatorFor(model, platform);
  const SizeFolder fold_sizes =
      MakeSizeFolder([&platform](const Problem& problem) { return Evaluate(problem, platform); },
                     platform.allocator());
  const auto specialize = [&] {
    return Specialize(model.graph(), segment, inputs.values,
                      {platform.ops(), platform.allocator(), evaluate, fold_sizes},
                      context.cancellation);
  };
  const size_t free_before = inputs.CountFree();
  ABSL_ASSIGN_OR_RETURN(TypedGraph graph, specialize());
  // The rules may find that a size can have only one value, such as the channels before a
  // convolution. Whatever was computed from it until then can be folded in a second pass.
  const auto is_list = [](const TypedValue& value) { return !value.elements.empty(); };
  if (inputs.CountFree() < free_before && std::ranges::any_of(graph.values, is_list)) {
    return specialize();
  }
  return graph;
}

absl::Status Optimize(const Model& model, TypedGraph& graph, const CompileContext& context) {
  const Platform& platform = context.platform;
  const Evaluator evaluate = EvaluatorFor(model, platform);
  const ConstantFolder fold = MakeConstantFolder(*model.weights(), platform.allocator());
  const DeviceInfo& device = context.site.device.info();
  std::span<const Backend> backends = device.backends;
  if (context.backend != Backend::kUndefined) backends = {&context.backend, 1};
  const auto is_fast = [&](const Problem& problem) {
    return !platform.kernels().ListPreferred(problem, backends).empty();
  };
  if (device.is_host()) {
    ABSL_RETURN_IF_ERROR(WidenHalves(graph, platform.ops(), fold));
  }
  ABSL_RETURN_IF_ERROR(
      Simplify(graph, {platform.ops(), platform.allocator(), evaluate, fold, is_fast}));
  ABSL_RETURN_IF_ERROR(
      FuseEpilogues(graph, [&](const Problem& problem) { return CanFuse(problem, context); }));
  if (device.is_host()) {
    for (const Tensor& table : FindTiedTables(graph)) model.weights()->MarkSparselyRead(table);
    ABSL_RETURN_IF_ERROR(NarrowWeights(graph, platform.ops(), fold, [&](const Problem& problem) {
      return is_fast(problem) && CanFuse(problem, context);
    }));
  }
  const auto has_kernel = [&](const Problem& problem) {
    return !platform.kernels().ListPreferred(problem, device.backends).empty();
  };
  // All CPU tactics are deterministic, so the option is ignored there and changes no cache key.
  ABSL_RETURN_IF_ERROR(ApplyPrecision(
      graph, {device.reduces_precision ? context.precision : Precision::kFloat32,
              context.deterministic && !device.is_host(), platform.ops(), fold, has_kernel}));
  if (context.rounding != nullptr) ApplyRounding(*context.rounding, context, graph);
  return absl::OkStatus();
}

}  // namespace

Kind SegmentInput::KindOf(const Segment::Input& input, const TensorType& type) {
  if (!input.by_value) return Kind::kFeed;
  const bool holds_sizes = type.dtype == DType::kInt32 || type.dtype == DType::kInt64;
  return holds_sizes && type.elements() > 0 && type.elements() <= int64_t{kMaxRank}
             ? Kind::kSizeList
             : Kind::kConstant;
}

void AppendSizes(Kind kind, const Tensor& tensor, Shape& sizes) {
  if (kind == Kind::kFeed) {
    sizes.insert(sizes.end(), tensor.type().shape.begin(), tensor.type().shape.end());
  } else if (kind == Kind::kSizeList) {
    for (int64_t i = 0; i < tensor.type().elements(); ++i) sizes.push_back(tensor.IntAt(i));
  }
}

absl::StatusOr<std::shared_ptr<const CompiledGraph>> Compile(const Model& model,
                                                             const Segment& segment,
                                                             std::span<const SegmentInput> inputs,
                                                             const CompileContext& context) {
  SymbolicInputs symbolic(inputs, UndeclaredSizes(model, segment, inputs));
  ABSL_ASSIGN_OR_RETURN(TypedGraph graph, RunShapeRules(model, segment, symbolic, context));
  if (!context.reference) {
    ABSL_RETURN_IF_ERROR(Optimize(model, graph, context));
  }
  return std::make_shared<CompiledGraph>(std::move(graph), std::move(symbolic.symbols),
                                         std::move(symbolic.signature), model.weights());
}

absl::StatusOr<OutputTypes> InferOutputTypes(const Model& model, const Segment& segment,
                                             std::span<const SegmentInput> inputs,
                                             const FreeSizes& free, const CompileContext& context) {
  const SymbolicInputs symbolic(inputs, free, /*general=*/true);
  ABSL_ASSIGN_OR_RETURN(const TypedGraph graph, RunShapeRules(model, segment, symbolic, context));
  OutputTypes outputs{.pinned = symbolic.symbols->has_pinned()};
  for (const ValueId output : graph.outputs) {
    const SymbolicType& type = graph.values[output].type;
    Shape shape;
    for (const Dim dim : type.shape) shape.push_back(dim.is_constant() ? dim.example() : -1);
    outputs.types.push_back({type.dtype, std::move(shape)});
  }
  return outputs;
}

}  // namespace opserve
