// The GPU kernels' index arithmetic, at sizes whose tensors no test could hold.

#include <gtest/gtest.h>

#include <random>

#include "core/backends/cuda/kernels/strides.h"

namespace opserve::cuda {
namespace {

// Small and large numbers are equally likely.
int64_t Draw(std::mt19937_64& random, int most_bits) {
  return static_cast<int64_t>(random() >> (63 - random() % most_bits));
}

TEST(GpuIndexingTest, DividesExactlyOnBothSidesOf31Bits) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable.
  std::vector<int64_t> divisors = {1, 3, 7, 641, INT32_MAX - 1, INT32_MAX, int64_t{1} << 31};
  for (int bit = 1; bit < 34; ++bit) {
    for (const int step : {-1, 0, 1}) divisors.push_back((int64_t{1} << bit) + step);
  }
  while (divisors.size() < 5000) divisors.push_back(Draw(random, 36) + 1);
  for (const int64_t value : divisors) {
    const int64_t last_multiple = INT32_MAX / value * value;
    for (const int64_t near : {int64_t{1}, value, last_multiple, int64_t{INT32_MAX},
                               int64_t{UINT32_MAX}, Draw(random, 44)}) {
      for (int64_t dividend = std::max<int64_t>(near - 1, 0); dividend <= near + 1; ++dividend) {
        const Divisor::Parts parts = Divisor(value).Divide(dividend);
        ASSERT_EQ(parts.quotient, dividend / value) << dividend << " / " << value;
        ASSERT_EQ(parts.remainder, dividend % value);
      }
    }
  }
}

TEST(GpuIndexingTest, FindsOffsetsOnBothSidesOf31Bits) {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed): repeatable.
  constexpr int kTrials = 4000;
  int narrow = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    StridedRange range;
    for (int axis = 0; axis < 4; ++axis) {
      range.shape.push_back(Draw(random, 11) + 1);
      range.strides.push_back(Draw(random, 32) * (random() % 4 == 0 ? -1 : 1));
    }
    if (trial % 2 == 0) range.strides = BroadcastStrides(range.shape);
    const Indexer indexer = MakeIndexer(range);
    narrow += indexer.narrow ? 1 : 0;
    const int64_t count = Product(range.shape);
    for (const int64_t position : {int64_t{0}, Draw(random, 44) % count, count - 1}) {
      ASSERT_EQ(indexer.Offset(position), StridedOffset(position, range.shape, range.strides))
          << ToString(range.shape) << ToString(range.strides) << position;
    }
  }
  EXPECT_GT(std::min(narrow, kTrials - narrow), kTrials / 10);
}

}  // namespace
}  // namespace opserve::cuda
