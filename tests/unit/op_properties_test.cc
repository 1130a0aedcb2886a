// The properties that the built-in ops declare, and what the bench driver derives from them.

#include "core/autotune/bench/inputs.h"
#include "core/autotune/bench/op_traits.h"
#include "core/compiler/passes/precision_rules.h"
#include "core/formats/problem_text/problem_text.h"
#include "core/ops/ops.h"
#include "core/ops/reorder.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsSupersetOf;

class OpPropertiesTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_THAT(RegisterOps(ops_), IsOk()); }

  Strings OpsWith(OpProperty property) const {
    Strings names;
    for (const auto& [name, schema] : ops_.schemas()) {
      if (schema.has(property)) names.push_back(name);
    }
    return names;
  }

  Problem Parse(std::string_view text) {
    return ParseProblems(text, ops_, allocator_).value().back();
  }

  ValueRange RangeOf(std::string_view text, std::string_view slot) {
    const Problem problem = Parse(text);
    return bench::InputRange(problem, problem.Find(slot));
  }

  OpRegistry ops_;
  HostAllocator allocator_{size_t{1} << 24};
};

// The lists are lower bounds, so that a new op needs no entry here.
TEST_F(OpPropertiesTest, OpsDeclareWhatThePrecisionPassNeeds) {
  EXPECT_THAT(OpsWith(kMatrixProduct),
              IsSupersetOf({"attention", "conv2d", "conv2d_transpose", "matmul_v2"}));
  EXPECT_THAT(OpsWith(kHalfSafe), IsSupersetOf({"bilinear_interp_v2",
                                                "channel_gate",
                                                "concat",
                                                "concat_enlarged",
                                                "expand_v2",
                                                "interleave",
                                                "layer_norm",
                                                "nearest_interp_v2",
                                                "pad",
                                                "pool2d",
                                                "reduce_max",
                                                "reduce_mean",
                                                "reduce_min",
                                                "residual_layer_norm",
                                                "resize",
                                                "shuffle",
                                                "shuffle_grad",
                                                "slice",
                                                "softmax",
                                                "split",
                                                "strided_slice",
                                                "take",
                                                "tile",
                                                "transpose2",
                                                "where"}));
  EXPECT_THAT(OpsWith(kNormalizes), IsSupersetOf({"layer_norm", "residual_layer_norm", "softmax"}));
  EXPECT_THAT(OpsWith(kConvertsDType), ElementsAre("cast"));
  for (const char* name : {"reduce_sum", "cumsum", "log_softmax", "lookup_table_v2"}) {
    EXPECT_FALSE(ops_.Find(name).value()->has(kHalfSafe)) << name;
  }
}

TEST_F(OpPropertiesTest, OpsDeclareWhatVerificationNeeds) {
  EXPECT_THAT(OpsWith(kReadsSubset), IsSupersetOf({"gather_nd", "lookup_table_v2", "slice",
                                                   "strided_slice", "take", "take_along_axis"}));
  EXPECT_THAT(OpsWith(kMovesData), IsSupersetOf(OpsWith(kReadsSubset)));
  EXPECT_THAT(
      OpsWith(kMovesData),
      IsSupersetOf({"concat", "concat_enlarged", "expand_v2", "interleave", "nearest_interp_v2",
                    "pad", "reverse_sequence", "set_value", "shuffle", "shuffle_grad", "split",
                    "tensor_scatter", "tile", "transpose2", "tril_triu", "unfold_nd", "where"}));
  EXPECT_TRUE(ReorderSchema().has(kMovesData));
  EXPECT_THAT(OpsWith(kBitExact),
              IsSupersetOf({"cast", "max_pool_nd", "reduce_max", "reduce_min", "top_k_v2"}));
  EXPECT_THAT(OpsWith(kWeighsBySoftmax), IsSupersetOf({"attention"}));
}

TEST_F(OpPropertiesTest, NewOpIsTreatedAsItsSchemaSays) {
  const OpSchema plain = OpSchema("plain").Input("X", "");
  const OpSchema copy = OpSchema("copy").Input("X", "").Properties(kMovesData | kHalfSafe);
  const TensorType type{DType::kFloat32, {4}};
  TypedNode node{{.schema = &plain, .inputs = {{"X", type}}, .outputs = {type}}};
  EXPECT_FALSE(ToleratesHalf(node, DType::kFloat16));
  EXPECT_FALSE(bench::IsExact(Pin(node.problem)));
  EXPECT_EQ(bench::InputRange(Pin(node.problem), 0), ValueRange::Symmetric(4));
  node.problem.schema = &copy;
  EXPECT_TRUE(ToleratesHalf(node, DType::kFloat16));
  EXPECT_TRUE(bench::IsExact(Pin(node.problem)));
  EXPECT_TRUE(bench::InputRange(Pin(node.problem), 0).any_bits);
}

TEST_F(OpPropertiesTest, ExactnessDependsOnAttributesAndEpilogue) {
  const std::string pool = "pool2d X=float32[1,2,4,4] ksize=[2,2] pooling_type=";
  EXPECT_TRUE(bench::IsExact(Parse(pool + "max")));
  EXPECT_FALSE(bench::IsExact(Parse(pool + "avg")));
  EXPECT_FALSE(bench::IsExact(Parse(pool + "max | tanh")));
}

TEST_F(OpPropertiesTest, OnlyAttentionsMaskIsAMask) {
  const auto is_mask = [](const Problem& problem, size_t input) {
    return IsMask({.schema = problem.schema, .inputs = {{problem.inputs[input].slot}}}, 0);
  };
  const Problem attention = Parse("attention Q=float32[1,4,3,2,8] Mask=float32[1,1,4,4]");
  EXPECT_FALSE(is_mask(attention, 0));
  EXPECT_TRUE(is_mask(attention, 1));
  EXPECT_FALSE(is_mask(ReorderProblem({DType::kFloat32, {1, 8, 2, 2}}, Layout::kChannelsLast), 0));
}

TEST_F(OpPropertiesTest, CountsOperationsAndBytes) {
  const auto flops = [&](std::string_view text) { return bench::CountFlops(Parse(text)); };
  EXPECT_EQ(flops("matmul_v2 X=float32[5,3] Y=float32[5,7] trans_x=true"), 2 * 3 * 5 * 7);
  EXPECT_EQ(
      flops("quantized_matmul X=uint8[3,5] Y=int8[5,7] XZeroPoint=uint8[1] YZeroPoint=int8[1]"),
      2 * 3 * 5 * 7);
  EXPECT_EQ(flops("conv2d Input=float32[1,4,5,5] Filter=float32[8,4,3,3]"), 2 * 36 * 72);
  EXPECT_DOUBLE_EQ(flops("conv2d_transpose Input=float32[1,4,5,5] Filter=float32[4,8,3,3]"),
                   2 * 100 * 72);
  EXPECT_EQ(flops("attention Q=float32[1,4,3,2,8]"), 2 * (2 * 4 * 4) * (8 + 8));
  EXPECT_EQ(flops("softmax X=float32[4,4]"), 0);
  EXPECT_EQ(bench::CountBytes(Parse("take X=float32[100,2] Index=int32[3]")), 24 + 12 + 24);
}

TEST_F(OpPropertiesTest, TestIndicesAreValid) {
  EXPECT_EQ(RangeOf("take X=float32[2,9] Index=int64[3] axis=1", "Index"), (ValueRange{-9, 8}));
  EXPECT_EQ(RangeOf("lookup_table_v2 W=float32[9,2] Ids=int64[3]", "Ids"), (ValueRange{0, 8}));
  EXPECT_EQ(RangeOf("gather_nd X=float32[2,9,5] Index=int64[2,3,2] batch_dims=1", "Index"),
            (ValueRange{0, 4}));
  EXPECT_EQ(RangeOf("take_along_axis Input=float32[2,9] Index=int64[2,3] Axis=1", "Index"),
            (ValueRange{0, 8}));
  EXPECT_EQ(RangeOf("one_hot_v2 X=int64[3] depth=6", "X"), (ValueRange{0, 5}));
  EXPECT_EQ(RangeOf("reverse_sequence X=float32[2,7] Lengths=int64[2]", "Lengths"),
            (ValueRange{0, 7}));
  EXPECT_EQ(RangeOf("bitwise_left_shift X=int16[3] Y=int16[3]", "Y"), (ValueRange{0, 15}));
}

TEST_F(OpPropertiesTest, DeclaredFloatsDoNotApplyToIntegers) {
  EXPECT_EQ(RangeOf("cumprod X=float32[64] dim=0", "X"), (ValueRange{960, 1088, 1.0 / 1024}));
  EXPECT_TRUE(RangeOf("cumprod X=int32[64] dim=0", "X").any_bits);
}

}  // namespace
}  // namespace opserve
