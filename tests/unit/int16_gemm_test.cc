// Products whose factors are rounded to 16-bit integers, in each instruction set of the CPU.

#include <hwy/targets.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/formats/problem_text/problem_text.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

class Int16GemmTest : public TacticsTest {
 protected:
  static void ForEachTarget(const std::function<void()>& check) {
    int64_t targets =
        hwy::SupportedTargets() & (HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON);
    for (; targets != 0; targets &= targets - 1) {
      const int64_t target = targets & -targets;
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target == HWY_AVX3_DL ? target | HWY_AVX3 : target);
      check();
    }
  }

  void CheckFamily(const std::string& family, std::string (*draw)(Case&)) {
    constexpr int kSeeds = 8;
    ForEachTarget([&] {
      families_.clear();
      for (int seed = 0; seed < kSeeds; ++seed) {
        Case c(seed, platform_);
        const auto problems = ParseProblems(draw(c), platform_.ops(), platform_.allocator());
        ASSERT_THAT(problems, IsOk());
        for (const Problem& problem : *problems) Check(problem);
      }
      EXPECT_GE(families_[family], kSeeds);
    });
  }

  // The product of one row with one column, over the product of their lengths.
  double Cosine(const std::vector<float>& row, const std::vector<float>& column) {
    const int64_t depth = std::ssize(row);
    const gemm::BlockedGemm gemm(depth, 1, depth, DType::kInt16);
    const Tensor weights =
        Tensor::Allocate({DType::kFloat32, {gemm.weight_floats()}}, platform_.allocator(), "")
            .value();
    gemm.Pack([&](int64_t k) { return [&, k](int64_t) { return column[k]; }; },
              weights.as<float>());
    std::vector<float> scratch(gemm.scratch_floats(1));
    float product = 0;
    gemm.Multiply({row.data(), 1, depth}, weights.as<float>(), {0, 1}, &product, 1, {},
                  weights.as<float>(), scratch.data());
    const auto length = [](const std::vector<float>& values) {
      double squares = 0;
      for (const double x : values) squares += x * x;
      return std::sqrt(squares);
    };
    return product / length(row) / length(column);
  }

  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

// A sum is largest when the two factors are parallel.
TEST_F(Int16GemmTest, ParallelFactorsOfAnyDepthAndSizeDoNotOverflow) {
  ForEachTarget([&] {
    for (const size_t depth : {1, 2, 3, 17, 767, 768, 769, 5000}) {
      for (const float size : {1e-30F, 1e-14F, 1.0F, -3.0F, 1e19F, 1e30F}) {
        std::vector<float> row(depth, size);
        std::vector<float> column(depth, 0.7F);
        EXPECT_NEAR(Cosine(row, column), std::copysign(1, size), 1e-3) << depth << " " << size;
        row.back() *= 1e4F;
        column.back() *= 1e4F;
        EXPECT_NEAR(Cosine(row, column), std::copysign(1, size), 1e-3) << depth << " " << size;
      }
    }
  });
}

TEST_F(Int16GemmTest, FactorThatIsNotFiniteGivesNan) {
  ForEachTarget([&] {
    for (const float bad : {NAN, INFINITY}) {
      gemm::Run run = {0, 3};
      const std::vector<float> row = {1, bad, 2};
      std::vector<float> pairs(64);
      float scale = 0;
      gemm::RoundRows({row.data(), 1, 3}, {&run, 1}, pairs.data(), 64, &scale);
      EXPECT_TRUE(std::isnan(scale));
    }
  });
}

TEST_F(Int16GemmTest, Matmul) {
  CheckFamily("simd/int16_matmul", [](Case& c) {
    const int64_t rows = c.Between(1, 40);
    const int64_t depth = c.Coin() ? c.Between(16, 70) : c.Between(760, 1600);
    const int64_t columns = c.Between(16, 90);
    return absl::StrFormat(
        "matmul_v2 X=float32[%d,%d] Y=const:float32[%d,%d] Epilogue=const:float32[1,%d] int16 | "
        "add(#2)",
        rows, depth, depth, columns, columns);
  });
}

std::string Convolution(Case& c, int64_t height, int64_t side, int64_t stride, int64_t groups) {
  const int64_t inputs = c.Between(16, 40);
  const int64_t outputs = groups * c.Between(16, 50);
  return absl::StrFormat(
      "conv2d Input=float32[2,%d,%d,%d] Filter=const:float32[%d,%d,%d,%d] Bias=const:float32[%d] "
      "groups=%d strides=[%d,%d] paddings=[0,%d,%d,1] int16 | relu",
      groups * inputs, height, c.Between(5, 20), outputs, inputs, std::min(side, height), side,
      outputs, groups, stride, stride, height == 1 ? 0 : c.Between(0, 1), c.Between(0, 2));
}

TEST_F(Int16GemmTest, Convolution) {
  CheckFamily("simd/int16_conv", [](Case& c) {
    return Convolution(c, c.Coin() ? 1 : 7, c.Between(1, 5), c.Between(1, 2), c.Between(1, 2));
  });
}

TEST_F(Int16GemmTest, Winograd) {
  CheckFamily("simd/int16_winograd",
              [](Case& c) { return Convolution(c, c.Between(8, 14), 3, 1, 1); });
}

}  // namespace
}  // namespace opserve
