// The generator and the comparison that the tuner and the bench driver share.

#include "core/autotune/test_data.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/autotune/comparison.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

class TestDataTest : public ::testing::Test {
 protected:
  Tensor Allocate(DType dtype, int64_t count) {
    return Tensor::Allocate({dtype, {count}}, allocator_, "").value();
  }

  Tensor Float32s(const Floats& values) {
    const Tensor tensor = Allocate(DType::kFloat32, std::ssize(values));
    std::ranges::copy(values, tensor.as<float>());
    return tensor;
  }

  // The distinct values among many that are drawn.
  std::set<double> Draw(DType dtype, std::optional<ValueRange> range = {}) {
    const Tensor tensor = Allocate(dtype, 4096);
    FillWithTestData(tensor, 1, range);
    std::set<double> values;
    for (int64_t i = 0; i < 4096; ++i) {
      EXPECT_TRUE(std::isfinite(tensor.FloatAt(i)));
      values.insert(tensor.FloatAt(i));
    }
    return values;
  }

  Comparison Compare(const Floats& actual, const Floats& expected, const Tolerance& tolerance) {
    Comparison comparison;
    CompareOutput(0, Float32s(actual), Float32s(expected), tolerance, comparison);
    return comparison;
  }

  HostAllocator allocator_{size_t{1} << 24};
};

TEST_F(TestDataTest, DefaultFloatsAreEighths) {
  std::set<double> eighths;
  for (int i = -8; i <= 8; ++i) eighths.insert(i / 8.0);
  EXPECT_EQ(Draw(DType::kFloat32), eighths);
}

TEST_F(TestDataTest, DrawsTheWholeRangeAndNothingElse) {
  EXPECT_THAT(Draw(DType::kInt8, ValueRange{-2, 1}), ElementsAre(-2, -1, 0, 1));
  EXPECT_THAT(Draw(DType::kFloat16, ValueRange{-1, 1, 0.5, true}), ElementsAre(-0.5, 0.5));
  EXPECT_GT(*Draw(DType::kInt64, ValueRange::Below(int64_t{1} << 40)).rbegin(), 0x1p39);
  EXPECT_GT(*Draw(DType::kInt64, ValueRange{.any_bits = true}).rbegin(), 0x1p62);
  EXPECT_GT(*Draw(DType::kFloat16, ValueRange{.any_bits = true}).rbegin(), 30000);
}

TEST_F(TestDataTest, InputsRepeatButDifferByPositionAndAttempt) {
  const Tensor weights = Allocate(DType::kFloat32, 64);
  const OpSchema schema = OpSchema("pair").Input("X", "").Input("Y", "");
  const Problem problem{.schema = &schema,
                        .inputs = {{"X", weights.type()}, {"Y", weights.type(), weights}}};
  const TestInputs first = MakeTestInputs(problem, allocator_).value();
  const TestInputs second = MakeTestInputs(problem, allocator_, nullptr, 1).value();
  EXPECT_EQ(first.inputs[0].bytes(), MakeTestInputs(problem, allocator_)->inputs[0].bytes());
  EXPECT_NE(first.inputs[0].bytes(), first.inputs[1].bytes());
  EXPECT_NE(first.inputs[0].bytes(), second.inputs[0].bytes());
  EXPECT_FALSE(first.problem.inputs[0].constant);
  EXPECT_EQ(first.problem.inputs[1].constant.data(), first.inputs[1].data());
}

TEST_F(TestDataTest, ErrorIsRelativeToTheElementPlusATypicalOne) {
  const Comparison comparison = Compare({0.25, 5}, {0, 3}, {0.25, 1});
  EXPECT_EQ(comparison.error, 0.5);
  ASSERT_EQ(comparison.mismatch_count, 1);
  EXPECT_THAT(comparison.mismatches[0].index, ElementsAre(1));
}

TEST_F(TestDataTest, CountsEveryMismatchAndKeepsTen) {
  const Comparison comparison = Compare(Floats(25, NAN), Floats(25, 1), {1e-3, 1});
  EXPECT_EQ(comparison.mismatch_count, 25);
  EXPECT_EQ(comparison.mismatches.size(), 10);
}

TEST_F(TestDataTest, ToleranceOfZeroAsksForTheSameBits) {
  EXPECT_EQ(Compare({-0.0, -NAN}, {0.0, NAN}, {0, 1}).mismatch_count, 1);
  EXPECT_EQ(Compare({-0.0, -NAN}, {0.0, NAN}, {1e-9, 1}).mismatch_count, 0);
  const Tensor actual = Allocate(DType::kInt64, 1);
  const Tensor expected = Allocate(DType::kInt64, 1);
  *expected.as<int64_t>() = int64_t{1} << 60;
  *actual.as<int64_t>() = *expected.as<int64_t>() + 1;
  EXPECT_NE(FindMismatch(actual, expected, {0, 1}), "");
}

TEST_F(TestDataTest, NanStandsForInfinityOnlyWhereAllowed) {
  EXPECT_EQ(Compare({NAN, NAN}, {INFINITY, 1}, {1e-3, 1}).mismatch_count, 2);
  EXPECT_EQ(Compare({NAN, NAN}, {INFINITY, 1}, {1e-3, 1, true}).mismatch_count, 1);
}

TEST_F(TestDataTest, TypicalSizeSurvivesHugeAndInfiniteElements) {
  const Tensor tensor = Allocate(DType::kFloat64, 4);
  std::ranges::copy(Floats{2e300, INFINITY, NAN, 0}, tensor.as<double>());
  EXPECT_DOUBLE_EQ(TypicalSize(tensor), 1e300);
}

}  // namespace
}  // namespace opserve
