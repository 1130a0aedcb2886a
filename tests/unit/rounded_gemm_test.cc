// Products whose factors are rounded under an error budget, in each instruction set of the CPU.

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "core/backends/cpu/gemm/blocked_gemm.h"
#include "core/formats/problem_text/problem_text.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

class RoundedGemmTest : public TacticsTest {
 protected:
  static void ForEachTarget(const std::function<void()>& check) {
    TacticsTest::ForEachTarget(check, /*with_vnni=*/true);
  }

  // `draw` gives a problem with "MATH" for the approximation.
  void CheckFamily(const std::string& math, const std::string& family, std::string (*draw)(Case&)) {
    constexpr int kSeeds = 6;
    ForEachTarget([&] {
      families_.clear();
      for (int seed = 0; seed < kSeeds; ++seed) {
        Case c(seed, platform_);
        const auto problems = ParseProblems(absl::StrReplaceAll(draw(c), {{"MATH", math}}),
                                            platform_.ops(), platform_.allocator());
        ASSERT_THAT(problems, IsOk());
        for (const Problem& problem : *problems) Check(problem);
      }
      EXPECT_GE(families_[absl::StrCat("simd/", math, "_", family)], kSeeds);
    });
  }

  // The product of one row with one column, over the product of their lengths.
  double Cosine(const std::vector<float>& row, const std::vector<float>& column,
                DType type = DType::kInt16) {
    const int64_t depth = std::ssize(row);
    const gemm::BlockedGemm gemm(depth, 1, depth, type);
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
};

// A sum is largest when the two factors are parallel.
TEST_F(RoundedGemmTest, ParallelFactorsOfAnyDepthAndSizeDoNotOverflow) {
  ForEachTarget([&] {
    for (const size_t depth : {1, 2, 3, 17, 767, 768, 769, 5000}) {
      for (const float size : {1e-30F, 1e-14F, 1.0F, -3.0F, 1e19F, 1e30F}) {
        std::vector<float> row(depth, size);
        std::vector<float> column(depth, 0.7F);
        EXPECT_NEAR(Cosine(row, column), std::copysign(1, size), 1e-3) << depth << " " << size;
        EXPECT_NEAR(Cosine(row, column, DType::kInt8), std::copysign(1, size), 1e-3)
            << depth << " " << size;
        row.back() *= 1e4F;
        column.back() *= 1e4F;
        EXPECT_NEAR(Cosine(row, column), std::copysign(1, size), 1e-3) << depth << " " << size;
      }
    }
  });
}

TEST_F(RoundedGemmTest, FactorThatIsNotFiniteGivesNan) {
  ForEachTarget([&] {
    for (const float bad : {NAN, INFINITY}) {
      gemm::Run run = {0, 3};
      const std::vector<float> row = {1, bad, 2};
      std::vector<float> pairs(64);
      for (const DType type : {DType::kInt16, DType::kInt8}) {
        gemm::RowScale scale{};
        gemm::RoundRows({row.data(), 1, 3}, {&run, 1}, type, pairs.data(), 64, &scale);
        EXPECT_TRUE(std::isnan(scale.scale));
      }
    }
  });
}

class EachRoundingTest : public RoundedGemmTest,
                         public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(All, EachRoundingTest, ::testing::Values("int16", "int8", "half_weights"));

TEST_P(EachRoundingTest, Matmul) {
  CheckFamily(GetParam(), "matmul", [](Case& c) {
    const int64_t rows = c.Between(1, 40);
    const int64_t depth = c.Coin() ? c.Between(16, 70) : c.Between(760, 1600);
    const int64_t columns = c.Between(16, 150);
    return absl::StrFormat(
        "matmul_v2 X=float32[%d,%d] Y=const:float32[%d,%d] Epilogue=const:float32[1,%d] MATH | "
        "add(#2)",
        rows, depth, depth, columns, columns);
  });
}

std::string Convolution(Case& c, int64_t height, int64_t side, int64_t stride, int64_t groups) {
  const int64_t inputs = c.Between(16, 40);
  const int64_t outputs = groups * c.Between(16, 50);
  return absl::StrFormat(
      "conv2d Input=float32[2,%d,%d,%d] Filter=const:float32[%d,%d,%d,%d] Bias=const:float32[%d] "
      "groups=%d strides=[%d,%d] paddings=[0,%d,%d,1] MATH | relu",
      groups * inputs, height, c.Between(5, 20), outputs, inputs, std::min(side, height), side,
      outputs, groups, stride, stride, height == 1 ? 0 : c.Between(0, 1), c.Between(0, 2));
}

TEST_P(EachRoundingTest, Convolution) {
  CheckFamily(GetParam(), "conv", [](Case& c) {
    return Convolution(c, c.Coin() ? 1 : 7, c.Between(1, 5), c.Between(1, 2), c.Between(1, 2));
  });
}

TEST_F(RoundedGemmTest, Winograd) {
  for (const char* math : {"int16", "int16_large"}) {
    CheckFamily(math, "winograd",
                [](Case& c) { return Convolution(c, c.Between(8, 14), 3, 1, 1); });
  }
}

}  // namespace
}  // namespace opserve
