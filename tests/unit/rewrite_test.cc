// The compiler's rewrites on small graphs. Each pattern must become its fused op, each near miss
// must be left alone, and the reference kernels must give the same answer before and after.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>

#include "absl/strings/str_join.h"
#include "core/backends/cpu/cpu_device.h"
#include "core/compiler/folding.h"
#include "core/compiler/passes/fuse_epilogues.h"
#include "core/compiler/passes/simplify.h"
#include "core/graph/op_context.h"
#include "core/ops/ops.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using Ids = std::vector<ValueId>;

// Builds a float32 graph, and runs it on the reference kernels.
class Net {
 public:
  explicit Net(const Platform& platform) : platform_(platform) {}

  ValueId Input(const Shape& shape) { return builder_.AddInput({DType::kFloat32, shape}); }
  ValueId Weights(const Shape& shape) { return builder_.AddConstant(Noise(shape)); }
  ValueId Filled(double value, const Shape& shape = {1}) {
    return context_.Constant({DType::kFloat32, shape}, {value});
  }
  ValueId Op(std::string_view op, const Ids& inputs, const Attributes& attrs = {}) {
    return context_.Emit(op, inputs, attrs);
  }
  ValueId Add(ValueId a, ValueId b) { return Op("elementwise_add", {a, b}); }
  ValueId Mul(ValueId a, ValueId b) { return Op("elementwise_mul", {a, b}); }
  ValueId Div(ValueId a, ValueId b) { return Op("elementwise_div", {a, b}); }
  ValueId Transpose(ValueId x, const Ints& order) {
    return Op("transpose2", {x}, {{"axis", order}});
  }
  // Gives the value a second reader, by making it an output too.
  ValueId Share(ValueId id, bool shared = true) {
    if (shared) outputs_.push_back(id);
    return id;
  }

  absl::StatusOr<TypedGraph> Finish(ValueId result) {
    ABSL_RETURN_IF_ERROR(context_.status());
    Share(result);
    TypedGraph graph = std::move(builder_).Finish(outputs_);
    for (const ValueId input : graph.inputs)
      feeds_[input] = Noise(graph.values[input].type.shape.Pin());
    return graph;
  }

  Evaluator evaluator() { return std::bind_front(&Net::Evaluate, this); }

  // Returns the elements of all outputs.
  Floats Run(const TypedGraph& graph) {
    std::map<ValueId, Tensor> values = feeds_;
    for (TypedNode node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Tensor& constant = graph.values[node.inputs[i]].constant;
        node.problem.inputs[i].constant = constant ? constant : values.at(node.inputs[i]);
      }
      const bool reshapes = node.view && node.view->input == node.view->output;
      const std::vector<Tensor> results = reshapes ? std::vector{node.problem.inputs[0].constant}
                                                   : Evaluate(Pin(node.problem)).value();
      for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
    }
    Floats elements;
    for (const ValueId output : graph.outputs) {
      const Tensor& tensor = values.at(output);
      for (int64_t i = 0; i < tensor.type().elements(); ++i) elements.push_back(tensor.FloatAt(i));
    }
    return elements;
  }

 private:
  Tensor Allocate(const TensorType& type) const {
    return Tensor::Allocate(type.WithLayout(Layout::kPlain), platform_.allocator(), "").value();
  }

  Tensor Noise(const Shape& shape) {
    Tensor tensor = Allocate({DType::kFloat32, shape});
    std::generate_n(tensor.as<float>(), Product(shape), [this] { return std::sin(++phase_); });
    return tensor;
  }

  absl::StatusOr<std::vector<Tensor>> Evaluate(const Problem& problem) {
    std::vector<const void*> inputs;
    for (const Operand& input : problem.inputs) inputs.push_back(input.constant.data());
    std::vector<Tensor> results;
    std::vector<void*> outputs;
    for (const TensorType& type : problem.outputs) {
      outputs.push_back(results.emplace_back(Allocate(type)).data());
    }
    WeightPool pool;
    ABSL_ASSIGN_OR_RETURN(const Candidate reference, platform_.kernels().Reference(problem));
    ABSL_ASSIGN_OR_RETURN(
        const auto kernel,
        reference.provider->Prepare(problem, reference.tactic, {platform_.host(), *stream_, pool}));
    Floats scratch(kernel->scratch_bytes() / sizeof(double) + 1);
    ABSL_RETURN_IF_ERROR(kernel->Run({inputs, outputs, scratch.data(), *stream_}));
    return results;
  }

  const Platform& platform_;
  std::unique_ptr<Stream> stream_ = platform_.host().CreateStream().value();
  TypedGraphBuilder builder_{platform_.ops(), platform_.allocator(), evaluator()};
  OpContext context_{builder_, {}};
  Ids outputs_;
  std::map<ValueId, Tensor> feeds_;
  int phase_ = 0;
};

// Such as "conv2d+relu softmax". Reshapes cost nothing, and are left out.
std::string OpsOf(const TypedGraph& graph) {
  Strings ops;
  for (const TypedNode& node : graph.nodes) {
    const SymbolicProblem& problem = node.problem;
    if (problem.schema->name() == "reshape2") continue;
    ops.push_back(problem.schema->name());
    for (size_t i = problem.pointwise ? 1 : 0; i < problem.epilogue.size(); ++i) {
      ops.back() += "+" + ToString(problem.epilogue[i]);
    }
  }
  return absl::StrJoin(ops, " ");
}

Strings ProblemsOf(const TypedGraph& graph) {
  Strings problems;
  for (const TypedNode& node : graph.nodes) problems.push_back(KeyOf(node.problem));
  return problems;
}

constexpr std::string_view kUnchanged = "";

struct Row {
  const char* name;
  std::string_view ops_after;
  std::function<ValueId(Net&)> build;
};

class RewriteTest : public ::testing::Test {
 protected:
  using Pass = std::function<absl::Status(TypedGraph&, Net&)>;

  void SetUp() override {
    ASSERT_THAT(RegisterOps(platform_.ops()), IsOk());
    ASSERT_THAT(RegisterCpu(platform_, 1), IsOk());
  }

  void Check(const std::vector<Row>& rows, const Pass& pass) {
    for (const Row& row : rows) {
      SCOPED_TRACE(row.name);
      Net net(platform_);
      const absl::StatusOr<TypedGraph> before = net.Finish(row.build(net));
      ASSERT_THAT(before, IsOk());
      TypedGraph after = *before;
      ASSERT_THAT(pass(after, net), IsOk());
      if (row.ops_after == kUnchanged) {
        EXPECT_EQ(ProblemsOf(after), ProblemsOf(*before));
        continue;
      }
      EXPECT_NE(OpsOf(*before), row.ops_after) << "the graph needs no rewrite";
      EXPECT_EQ(OpsOf(after), row.ops_after);
      EXPECT_THAT(net.Run(after),
                  ::testing::Pointwise(::testing::DoubleNear(1e-4), net.Run(*before)));
    }
  }

  void CheckSimplify(const std::vector<Row>& rows, bool has_fast_kernels = true) {
    Check(rows, [&](TypedGraph& graph, Net& net) {
      WeightPool weights;
      return Simplify(graph, {platform_.ops(), platform_.allocator(), net.evaluator(),
                              MakeConstantFolder(weights, platform_.allocator()),
                              [&](const Problem&) { return has_fast_kernels; }});
    });
  }

  Platform platform_{size_t{64} << 20};
};

// Each function below returns the builder of one pattern. Its arguments turn it into a near miss.

constexpr bool kShared = true;

auto Gelu(double divisor, bool shared = false) {
  return [=](Net& n) {
    const ValueId x = n.Input({2, 8});
    const ValueId erf = n.Share(n.Op("erf", {n.Div(x, n.Filled(divisor))}), shared);
    return n.Mul(n.Mul(x, n.Add(erf, n.Filled(1))), n.Filled(0.5));
  };
}

auto Swish(double slope) {
  return [=](Net& n) {
    const ValueId x = n.Input({2, 8});
    return n.Mul(x, n.Op("sigmoid", {n.Mul(x, n.Filled(slope))}));
  };
}

auto HardSigmoid(double divisor, bool times_x = false) {
  return [=](Net& n) {
    const ValueId x = n.Input({2, 8});
    const ValueId clip = n.Op("clip", {n.Add(x, n.Filled(3))}, {{"min", 0.0}, {"max", 6.0}});
    return n.Div(times_x ? n.Mul(x, clip) : clip, n.Filled(divisor));
  };
}

TEST_F(RewriteTest, FusesActivations) {
  CheckSimplify({
      {"gelu", "gelu", Gelu(std::numbers::sqrt2)},
      {"gelu with another constant", kUnchanged, Gelu(1.5)},
      {"gelu with a second reader", kUnchanged, Gelu(std::numbers::sqrt2, kShared)},
      {"swish", "swish", Swish(1)},
      {"swish that could overflow", kUnchanged, Swish(1.702)},
      {"hard sigmoid", "hard_sigmoid", HardSigmoid(6)},
      {"hard sigmoid with another divisor", kUnchanged, HardSigmoid(5)},
      {"hard swish", "hard_swish", HardSigmoid(6, /*times_x=*/true)},
  });
}

auto LayerNorm(int64_t axis, double exponent, bool shared = false) {
  return [=](Net& n) {
    const auto mean = [&](ValueId id) {
      return n.Op("reduce_mean", {id}, {{"dim", Ints{axis}}, {"keep_dim", true}});
    };
    const ValueId x = n.Input({2, 3, 8});
    const ValueId centred = n.Share(n.Op("elementwise_sub", {x, mean(x)}), shared);
    const ValueId variance = mean(n.Op("pow", {centred}, {{"factor", exponent}}));
    const ValueId y = n.Div(centred, n.Op("sqrt", {n.Add(variance, n.Filled(1e-2))}));
    return n.Add(n.Mul(y, n.Weights({8})), n.Weights({8}));
  };
}

auto NormOfSum(bool shared = false) {
  return [=](Net& n) {
    return n.Op("layer_norm", {n.Share(n.Add(n.Input({2, 8}), n.Input({2, 8})), shared)});
  };
}

TEST_F(RewriteTest, FusesLayerNorm) {
  CheckSimplify({
      {"with scale and bias", "layer_norm", LayerNorm(2, 2)},
      {"over another axis", kUnchanged, LayerNorm(1, 2)},
      {"with another exponent", kUnchanged, LayerNorm(2, 4)},
      {"with a second reader", "reduce_mean elementwise_sub rms_norm elementwise_add",
       LayerNorm(2, 2, kShared)},
      {"of a sum", "residual_layer_norm", NormOfSum()},
      {"of a sum with a second reader", kUnchanged, NormOfSum(kShared)},
  });
}

TEST_F(RewriteTest, NeedsAFastKernelForTheResult) {
  CheckSimplify({{"layer norm of a sum", kUnchanged, NormOfSum()}}, /*has_fast_kernels=*/false);
}

auto Attention(int64_t softmax_axis, bool shared = false) {
  return [=](Net& n) {
    const ValueId x = n.Input({1, 4, 16});
    const auto heads = [&] {
      const ValueId projected = n.Op("matmul_v2", {x, n.Weights({16, 16})});
      return n.Transpose(n.Op("reshape2", {projected}, {{"shape", Ints{1, 4, 2, 8}}}),
                         {0, 2, 1, 3});
    };
    ValueId scores = n.Op("matmul_v2", {heads(), heads()}, {{"trans_y", true}});
    scores = n.Add(n.Mul(scores, n.Filled(0.25)), n.Input({1, 1, 4, 4}));
    const ValueId weights = n.Share(n.Op("softmax", {scores}, {{"axis", softmax_axis}}), shared);
    return n.Transpose(n.Op("matmul_v2", {weights, heads()}), {0, 2, 1, 3});
  };
}

TEST_F(RewriteTest, FusesAttentionAndItsProjections) {
  CheckSimplify({
      {"with a mask", "matmul_v2 attention", Attention(3)},
      {"with softmax over the queries", kUnchanged, Attention(2)},
      {"with a second reader of the weights", kUnchanged, Attention(3, kShared)},
  });
}

auto PadThenConv(double padding, double weight) {
  return [=](Net& n) {
    const ValueId padded =
        n.Op("pad", {n.Input({1, 2, 4, 4})},
             {{"paddings", Ints{0, 0, 0, 0, 1, 2, 0, 1}}, {"pad_value", padding}});
    return n.Op("conv2d", {padded, n.Filled(weight, {2, 2, 3, 3})});
  };
}

auto ConvThenAffine(double weight, double factor, bool shared = false) {
  return [=](Net& n) {
    const ValueId conv = n.Op("conv2d", {n.Input({1, 2, 4, 4}), n.Filled(weight, {2, 2, 3, 3})});
    const ValueId scaled = n.Mul(n.Share(conv, shared), n.Filled(factor, {1, 2, 1, 1}));
    return n.Add(scaled, n.Weights({1, 2, 1, 1}));
  };
}

TEST_F(RewriteTest, FoldsIntoConvolutions) {
  CheckSimplify({
      {"zero padding", "conv2d", PadThenConv(0, 0.5)},
      {"padding with ones", kUnchanged, PadThenConv(1, 0.5)},
      {"padding before an infinite weight", kUnchanged, PadThenConv(0, HUGE_VAL)},
      {"factors and offsets", "conv2d", ConvThenAffine(0.5, 3)},
      {"an infinite factor", kUnchanged, ConvThenAffine(0.5, HUGE_VAL)},
      {"a factor that overflows a weight", kUnchanged, ConvThenAffine(1e20, 1e20)},
      {"factors after a second reader", kUnchanged, ConvThenAffine(0.5, 3, kShared)},
  });
}

auto SqueezeExcite(const char* activation) {
  return [=](Net& n) {
    const ValueId means =
        n.Op("reduce_mean", {n.Input({2, 8, 3, 3})}, {{"dim", Ints{2, 3}}, {"keep_dim", true}});
    const ValueId hidden = n.Op(activation, {n.Op("conv2d", {means, n.Weights({2, 8, 1, 1})})});
    return n.Op("conv2d", {hidden, n.Weights({8, 2, 1, 1})});
  };
}

auto ConcatThenShuffle(int64_t groups) {
  return [=](Net& n) {
    const ValueId both =
        n.Op("concat", {n.Input({1, 4, 3, 3}), n.Input({1, 4, 3, 3})}, {{"axis", 1}});
    return n.Op("shuffle_channel", {both}, {{"group", groups}});
  };
}

auto UpsampleThenConcat(int64_t size) {
  return [=](Net& n) {
    const ValueId large = n.Op("nearest_interp_v2", {n.Input({1, 2, 2, 2})},
                               {{"out_h", size}, {"out_w", size}, {"align_corners", false}});
    return n.Op("concat", {large, n.Input({1, 3, size, size})}, {{"axis", 1}});
  };
}

auto TwoSlices(int64_t second_start) {
  return [=](Net& n) {
    const ValueId x = n.Input({1, 4, 3, 3});
    const auto slice = [&](int64_t start) {
      return n.Op("slice", {x},
                  {{"axes", Ints{1}}, {"starts", Ints{start}}, {"ends", Ints{start + 2}}});
    };
    return n.Op("elementwise_sub", {slice(0), slice(second_start)});
  };
}

TEST_F(RewriteTest, FusesOpsOnChannels) {
  CheckSimplify({
      {"squeeze-and-excite", "channel_gate", SqueezeExcite("relu")},
      {"with another activation", kUnchanged, SqueezeExcite("tanh")},
      {"a shuffle of a concat's pieces", "interleave", ConcatThenShuffle(2)},
      {"a shuffle of other groups", kUnchanged, ConcatThenShuffle(4)},
      {"upsampling by a whole factor", "concat_enlarged", UpsampleThenConcat(4)},
      {"upsampling by a fraction", kUnchanged, UpsampleThenConcat(5)},
      {"slices that partition", "split elementwise_sub", TwoSlices(2)},
      {"slices that overlap", kUnchanged, TwoSlices(1)},
  });
}

// A reshape lies between them, because the shape rule already joins adjacent transposes.
auto TwoTransposes(const Shape& between, const Ints& second) {
  return [=](Net& n) {
    const ValueId first = n.Transpose(n.Input({2, 3, 4}), {1, 2, 0});
    return n.Op("exp", {n.Transpose(n.Op("reshape2", {first}, {{"shape", between}}), second)});
  };
}

auto TransposeThenMatmul(bool shared = false) {
  return [=](Net& n) {
    const ValueId transposed = n.Share(n.Transpose(n.Input({4, 3}), {1, 0}), shared);
    return n.Op("matmul_v2", {n.Input({2, 3}), transposed});
  };
}

auto TwoProducts(double second_factor) {
  return [=](Net& n) {
    const ValueId x = n.Input({2, 8});
    return n.Add(n.Mul(x, n.Filled(2)), n.Mul(x, n.Filled(second_factor)));
  };
}

TEST_F(RewriteTest, RemovesRedundantOps) {
  CheckSimplify({
      {"transposes that cancel", "exp", TwoTransposes({12, 2}, {1, 0})},
      {"transposes that combine", "transpose2 exp", TwoTransposes({3, 2, 2, 2}, {1, 0, 2, 3})},
      {"a transpose before a matmul", "matmul_v2", TransposeThenMatmul()},
      {"a transpose with a second reader", kUnchanged, TransposeThenMatmul(kShared)},
      {"equal ops", "elementwise_mul elementwise_add", TwoProducts(2)},
      {"ops with different constants", kUnchanged, TwoProducts(3)},
  });
}

// activation(residual - x W)
auto MatmulWithResidual(const char* activation, const Shape& residual, bool shared = false) {
  return [=](Net& n) {
    const ValueId y = n.Share(n.Op("matmul_v2", {n.Input({1, 3}), n.Weights({3, 4})}), shared);
    return n.Op(activation, {n.Op("elementwise_sub", {n.Input(residual), y})});
  };
}

TEST_F(RewriteTest, FusesEpiloguesThatAKernelTakes) {
  const auto can_fuse = [](const Problem& problem) {
    return !problem.pointwise && problem.epilogue.back().kind != Pointwise::Kind::kExp;
  };
  Check(
      {
          {"two steps", "matmul_v2+rsub(#2)+relu", MatmulWithResidual("relu", {1, 4})},
          {"a step that no kernel takes", "matmul_v2+rsub(#2) exp",
           MatmulWithResidual("exp", {1, 4})},
          {"a step that broadcasts the result", kUnchanged, MatmulWithResidual("relu", {2, 4})},
          {"a second reader", kUnchanged, MatmulWithResidual("relu", {1, 4}, kShared)},
      },
      [&](TypedGraph& graph, Net&) { return FuseEpilogues(graph, can_fuse); });
}

}  // namespace
}  // namespace opserve
