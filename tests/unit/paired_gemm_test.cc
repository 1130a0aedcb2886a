// Winograd's inner product on data that it could get wrong, in each instruction set of the CPU.

#include <algorithm>
#include <cmath>

#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

using Matrix = std::vector<float>;

class PairedGemmTest : public TacticsTest {
 protected:
  static constexpr int64_t kRows = 21;
  static constexpr int64_t kColumns = 75;

  void Draw(int seed) {
    random_.seed(seed);
    depth_ = 48 + static_cast<int64_t>(random_() % 900);
    std::normal_distribution<float> normal;
    left_.resize(kRows * depth_);
    right_.resize(depth_ * kColumns);
    for (Matrix* const matrix : {&left_, &right_}) {
      std::ranges::generate(*matrix, [&] { return normal(random_); });
    }
  }

  void ScaleLeft(const auto& factor) {
    for (int64_t i = 0; i < std::ssize(left_); ++i) left_[i] *= factor(i / depth_, i % depth_);
  }
  void ScaleRight(const auto& factor) {
    for (int64_t i = 0; i < std::ssize(right_); ++i)
      right_[i] *= factor(i / kColumns, i % kColumns);
  }

  Matrix Multiply(bool paired, gemm::Range rows = {0, kRows}) {
    const auto allocate = [&](int64_t floats) {
      return Tensor::Allocate({DType::kFloat32, {floats}}, platform_.allocator(), "").value();
    };
    gemm::BlockedGemm gemm(depth_, kColumns, gemm::kMaxPairedDepth);
    const Tensor weights = allocate(gemm.weight_floats());
    const Tensor table = allocate(gemm.pairing_floats());
    gemm.Pack([&](int64_t k) { return [&, k](int64_t n) { return right_[k * kColumns + n]; }; },
              weights.as<float>());
    if (paired) {
      gemm.FillPairing(weights.as<float>(), table.as<float>());
      gemm.Pair(table.as<float>());
    }
    const Tensor scratch = allocate(gemm.scratch_floats(rows.size()));
    Matrix out(rows.size() * kColumns);
    gemm.Multiply({&left_[rows.begin * depth_], rows.size(), depth_}, weights.as<float>(),
                  {0, gemm.panels().count()}, out.data(), kColumns, {}, weights.as<float>(),
                  scratch.as<float>());
    return out;
  }

  // Each output's error is held to the sum of its own terms' magnitudes.
  void Check(const std::function<void()>& change, double bound = 2e-6) {
    ForEachTarget([&] {
      for (int seed = 0; seed < 3; ++seed) {
        Draw(seed);
        change();
        const Matrix out = Multiply(/*paired=*/true);
        for (int64_t i = 0; i < std::ssize(out); ++i) {
          double sum = 0;
          double size = 0;
          for (int64_t k = 0; k < depth_; ++k) {
            const double term =
                double{left_[i / kColumns * depth_ + k]} * right_[k * kColumns + i % kColumns];
            sum += term;
            size += std::abs(term);
          }
          if (std::isfinite(sum)) {
            ASSERT_NEAR(out[i], sum, bound * size) << "seed " << seed << ", element " << i;
          } else {
            ASSERT_THAT(out[i], ::testing::NanSensitiveFloatEq(static_cast<float>(sum)));
          }
        }
      }
    });
  }

  float Power(int most) {
    return std::pow(
        10.0F, std::uniform_real_distribution<float>(-1, 1)(random_) * static_cast<float>(most));
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): Draw seeds it.
  int64_t depth_ = 0;
  Matrix left_;
  Matrix right_;
};

TEST_F(PairedGemmTest, OrdinaryRowsArePairedAndDoNotDependOnEachOther) {
  ForEachTarget([&] {
    Draw(1);
    ScaleLeft([](int64_t row, int64_t k) { return row == 4 && k > 0 ? 0.0F : 1.0F; });
    const Matrix all = Multiply(/*paired=*/true);
    for (int64_t row = 0; row < kRows; ++row) {
      const Matrix alone = Multiply(/*paired=*/true, {row, row + 1});
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), &all[row * kColumns])) << row;
      EXPECT_EQ(alone == Multiply(/*paired=*/false, {row, row + 1}), row == 4) << row;
    }
  });
}

TEST_F(PairedGemmTest, RowsAndColumnsOfAnySize) {
  Check([&] {
    Matrix sizes(kColumns);
    std::ranges::generate(sizes, [&] { return Power(14); });
    ScaleLeft([&](int64_t row, int64_t /*k*/) { return sizes[row]; });
    ScaleRight([&](int64_t /*k*/, int64_t n) { return n == 7 ? 0 : sizes[n]; });
  });
}

TEST_F(PairedGemmTest, RowsOfOneSign) {
  Check([&] { std::ranges::for_each(left_, [](float& x) { x += 1000; }); });
  Check([&] { std::ranges::for_each(left_, [](float& x) { x = std::max(x, 0.0F); }); });
}

TEST_F(PairedGemmTest, LargeFeaturesThatMeetSmallWeights) {
  for (const int64_t period : {2, 5, 40, 1000}) {
    for (const float size : {30.0F, 1e3F, 1e7F}) {
      Check(
          [&] {
            ScaleLeft([&](int64_t /*row*/, int64_t k) { return k % period == 1 ? size : 1; });
            ScaleRight([&](int64_t k, int64_t /*n*/) { return k % period == 1 ? 1 / size : 1; });
          },
          /*bound=*/5e-5);
    }
  }
}

TEST_F(PairedGemmTest, OutputOfOnlyZeroTermsIsZero) {
  for (const int64_t period : {2, 4, 10}) {
    Check([&] {
      ScaleLeft([&](int64_t row, int64_t k) { return (k + row) % period == 0 ? 1.0F : 0.0F; });
      ScaleRight([&](int64_t k, int64_t n) { return (k + n) % period == 0 ? 0.0F : 1.0F; });
    });
  }
}

TEST_F(PairedGemmTest, ValuesThatAreHugeOrNotFinite) {
  for (const float odd : {NAN, INFINITY, -INFINITY, 1e30F}) {
    Check([&] { left_[random_() % left_.size()] = odd; });
    Check([&] { right_[random_() % right_.size()] = odd; });
  }
}

}  // namespace
}  // namespace opserve
