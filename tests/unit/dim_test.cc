#include "core/graph/dim.h"

#include <algorithm>
#include <array>
#include <random>
#include <stdexcept>

#include "core/graph/symbol_table.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

class DimTest : public ::testing::Test {
 protected:
  bool Serves(int64_t batch, int64_t length) {
    return table_.Solve({batch_, length_}, Shape{batch, length}).has_value();
  }

  SymbolTable table_;
  const Dim batch_ = table_.NewSymbol(4);
  const Dim length_ = table_.NewSymbol(32);
};

TEST_F(DimTest, CancelsTheSizesOfAReshape) {
  const Dim depth = batch_ * (length_ + 1) * 384 / (12 * (1 + length_) * batch_);
  EXPECT_TRUE(depth.is_constant());
  EXPECT_EQ(depth.example(), 32);
  EXPECT_TRUE(Serves(7, 9));
}

TEST_F(DimTest, HalvingTwiceIsQuartering) {
  const auto halve = [](Dim size) { return (size + 2 - 3) / 2 + 1; };
  EXPECT_TRUE(AlwaysEqual(halve(halve(length_)), CeilDiv(length_, 4)));
}

TEST_F(DimTest, AComparisonThatTheBoundsSettleNeedsNoGuard) {
  EXPECT_TRUE(length_ > 1 && batch_ != -1 && length_ * batch_ != 0);
  EXPECT_TRUE(AlwaysEqual(Min(length_, INT64_MAX), length_));
  EXPECT_TRUE(Serves(2, 2));
  EXPECT_FALSE(table_.has_pinned());
}

TEST_F(DimTest, AnyOtherComparisonBecomesAGuard) {
  EXPECT_TRUE(length_ % 8 == 0 && batch_ < length_);
  EXPECT_TRUE(Serves(3, 40));
  EXPECT_FALSE(Serves(3, 41));
  EXPECT_FALSE(Serves(40, 40));
}

TEST_F(DimTest, AnEqualityRemovesASymbol) {
  const Dim area = batch_ * length_;
  EXPECT_EQ(length_.Pin(), 32);
  EXPECT_TRUE(AlwaysEqual(area, 32 * batch_));
  EXPECT_TRUE(table_.has_pinned());
  EXPECT_FALSE(Serves(4, 33));
}

TEST_F(DimTest, SizesOfZeroAndOneAreNeverSymbols) {
  EXPECT_TRUE(table_.NewSymbol(1).is_constant() && table_.NewSymbol(0).is_constant());
  EXPECT_FALSE(Serves(1, 32) || Serves(4, 0));
}

TEST_F(DimTest, SizesThatOverflowAreNotServed) {
  EXPECT_EQ((length_ * length_ * length_).example(), 32768);
  EXPECT_TRUE(Serves(2, 1 << 20));
  EXPECT_FALSE(Serves(2, 1 << 21));
}

TEST_F(DimTest, AFrozenTableRefusesNewExpressions) {
  table_.Freeze();
  EXPECT_THROW(batch_ + 1, std::logic_error);
}

// Applies operations that `seed` picks to `sizes`, branching on comparisons as a shape rule does.
Dims RunRandomProgram(int seed, Dims sizes) {
  std::mt19937 random(seed);
  for (int step = 0; step < 14; ++step) {
    const auto pick = [&] {
      return random() % 3 == 0 ? Dim(static_cast<int>(random() % 12) - 3)
                               : sizes[random() % sizes.size()];
    };
    const Dim a = pick();
    const Dim b = pick();
    const auto square = [](std::span<const int64_t> x) { return x[0] % 100 * (x[0] % 100); };
    const std::array<std::function<Dim()>, 12> operations = {
        [&] { return a + b; },
        [&] { return a - b; },
        [&] { return a * b; },
        [&] { return b == 0 ? a : a / b; },
        [&] { return b == 0 ? a : a % b; },
        [&] { return b > 0 ? FloorDiv(a, b) : a; },
        [&] { return b > 0 ? CeilDiv(a, b) : a; },
        [&] { return Min(a, b); },
        [&] { return Max(a, b); },
        [&] { return a == b ? a + 1 : b; },
        [&] { return a < b ? a : 2 * b; },
        [&] { return Apply("square", {a}, square).value_or(0); },
    };
    sizes.push_back(operations[random() % operations.size()]());
  }
  return sizes;
}

TEST(DimPropertyTest, SizesThatPassTheGuardsGetWhatPlainIntegersGive) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto draw = [&] {
    Shape sizes(3);
    std::ranges::generate(sizes, [&] { return 2 + random() % 8; });
    return sizes;
  };
  int served = 0;
  for (int seed = 0; seed < 600; ++seed) {
    SymbolTable table;
    const Shape examples = draw();
    Dims symbols;
    for (const int64_t example : examples) symbols.push_back(table.NewSymbol(example));
    const Dims results = RunRandomProgram(seed, symbols);
    ASSERT_EQ(results.example(), RunRandomProgram(seed, examples).example()) << seed;
    ASSERT_TRUE(table.Solve(symbols, examples).has_value()) << seed;
    for (int trial = 0; trial < 20; ++trial) {
      const Shape other = draw();
      if (const std::optional<Sizes> sizes = table.Solve(symbols, other)) {
        ASSERT_EQ(sizes->Of(results), RunRandomProgram(seed, other).example()) << seed;
        ++served;
      }
    }
  }
  EXPECT_GT(served, 3000);
}

}  // namespace
}  // namespace opserve
