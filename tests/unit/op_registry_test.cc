#include "core/graph/op_registry.h"

#include <cmath>

#include "core/graph/graph_builder.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

absl::Status AnyShape(OpContext& /*op*/) { return absl::OkStatus(); }

absl::Status MustBeEven(const Attribute& value) {
  return std::get<int64_t>(value) % 2 == 0 ? absl::OkStatus() : InvalidArgument("odd is no good");
}

class OpRegistryTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(registry_.AddAll({
                    OpSchema("similarity")
                        .Input("X", "")
                        .Input("More", "", kOptional | kDuplicable)
                        .Output("Out", "")
                        .Output("Trace", "", kIntermediate)
                        .Attr(FloatAttr("scale", "").Default(1.0).GreaterThan(0))
                        .Infer(AnyShape),
                    OpSchema("paired")
                        .Input("X", "")
                        .Output("Out", "")
                        .Attr(IntAttr("count", "").Check("even", MustBeEven))
                        .Infer(AnyShape),
                }),
                IsOk());
  }

  absl::StatusOr<Graph> Build(const OpSpec& op, const Strings& fetch = {}) const {
    GraphBuilder builder(registry_);
    ABSL_RETURN_IF_ERROR(builder.AddOp(op, 0));
    return std::move(builder).Finish(fetch);
  }

  absl::StatusOr<Attributes> Create(const std::string& type, const Attributes& attrs) const {
    ABSL_ASSIGN_OR_RETURN(const Graph graph,
                          Build({type, {{"X", {"x"}}}, {{"Out", {"y"}}}, attrs}));
    return graph.nodes.at(0).attrs;
  }

  OpRegistry registry_;
};

TEST_F(OpRegistryTest, AttributeReadsBackOrTakesItsDefault) {
  EXPECT_EQ(Create("similarity", {{"scale", 3.3}}).value().Float("scale"), 3.3);
  EXPECT_EQ(Create("similarity", {}).value().Float("scale"), 1.0);
  EXPECT_EQ(Create("similarity", {{"scale", 2}}).value().Float("scale"), 2.0);
}

TEST_F(OpRegistryTest, ValueOutsideItsRangeIsOutOfRange) {
  EXPECT_THAT(Create("similarity", {{"scale", -2.0}}),
              StatusIs(StatusCode::kOutOfRange,
                       "op 0 (similarity): attribute 'scale' is -2: must be greater than 0"));
  for (const double scale : {0.0, std::nan("")}) {
    EXPECT_THAT(Create("similarity", {{"scale", scale}}), StatusIs(StatusCode::kOutOfRange));
  }
}

TEST_F(OpRegistryTest, MissingOrMistypedAttributeIsInvalid) {
  EXPECT_THAT(Create("paired", {}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("'count' (int) is missing")));
  EXPECT_THAT(Create("paired", {{"count", 4.0}}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("of type int, not float 4")));
}

TEST_F(OpRegistryTest, CustomCheckerSpeaksForItself) {
  EXPECT_THAT(Create("paired", {{"count", 3}}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("'count' is 3: odd is no good")));
  EXPECT_EQ(Create("paired", {{"count", 4}}).value().Int("count"), 4);
}

TEST_F(OpRegistryTest, NameCanBeRegisteredOnce) {
  EXPECT_THAT(registry_.Add(OpSchema("paired")), StatusIs(StatusCode::kAlreadyExists));
}

TEST_F(OpRegistryTest, SchemaThatContradictsItselfIsRefused) {
  for (const OpSchema& schema : {
           OpSchema("a").Input("X", "").Input("X", ""),
           OpSchema("b").Attr(IntAttr("n", "")).Attr(BoolAttr("n", "")),
           OpSchema("c").Attr(IntAttr("n", "").Default("text")),
           OpSchema("d").Attr(IntAttr("n", "").Default(0).GreaterThan(0)),
           OpSchema("e").Output("Out", ""),
       }) {
    EXPECT_FALSE(registry_.Add(schema).ok()) << schema.name();
  }
}

TEST_F(OpRegistryTest, OpWithNoSlotsIsLegal) {
  ASSERT_THAT(registry_.Add(OpSchema("nothing")), IsOk());
  EXPECT_THAT(Build({.type = "nothing"}), IsOk());
}

TEST_F(OpRegistryTest, BookkeepingIsIgnoredAndOtherNamesAreNot) {
  const Attributes bookkeeping = {
      {"op_role", 0}, {"use_cudnn", true}, {"Scale_in", 1.0}, {"fuse_relu", false}};
  EXPECT_EQ(std::ranges::distance(Create("similarity", bookkeeping).value()), 1);
  EXPECT_THAT(Create("similarity", {{"scael", 2.0}}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("did you mean 'scale'?")));
  EXPECT_THAT(Create("similarity", {{"fuse_relu", true}}), StatusIs(StatusCode::kUnimplemented));
  EXPECT_THAT(Create("simlarity", {}),
              StatusIs(StatusCode::kNotFound, HasSubstr("did you mean 'similarity'?")));
}

TEST_F(OpRegistryTest, SlotsFollowTheirFlags) {
  const OpSpec::Slots outputs = {{"Out", {"y"}}, {"Trace", {"t"}}};
  const auto build = [&](const OpSpec::Slots& inputs) {
    return Build({"similarity", inputs, outputs});
  };
  EXPECT_EQ(build({{"X", {"x"}}, {"More", {"a", "b"}}, {"Unused", {}}}).value().inputs.size(), 3);
  EXPECT_THAT(build({{"More", {"a"}}}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("'X' is missing")));
  EXPECT_THAT(build({{"X", {"a", "b"}}}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("takes one")));
  EXPECT_THAT(build({{"x", {"a"}}}), StatusIs(StatusCode::kInvalidArgument, HasSubstr("mean 'X'")));
  EXPECT_THAT(Build({"similarity", {{"X", {"x"}}}, outputs}, {"t"}),
              StatusIs(StatusCode::kUnimplemented, HasSubstr("only training")));
}

}  // namespace
}  // namespace opserve
