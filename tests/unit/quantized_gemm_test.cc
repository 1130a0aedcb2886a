// Products of quantised tensors, in each instruction set of the CPU.

#include <hwy/targets.h>

#include "absl/strings/str_format.h"
#include "core/backends/cpu/gemm/byte_weights.h"
#include "core/formats/problem_text/problem_text.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

TEST(SafePartTest, NeverSaturatesAndLosesNothing) {
  for (int first = -128; first < 128; ++first) {
    for (int second = -128; second < 128; ++second) {
      std::array<int, 2> rest = {first, second};
      std::array<int, 2> part{};
      gemm::TakeSafePart(rest, part);
      ASSERT_EQ(part[0] + rest[0], first);
      ASSERT_EQ(part[1] + rest[1], second);
      ASSERT_LE(255 * std::abs(part[0] + part[1]), INT16_MAX);
      ASSERT_EQ(rest[0] == 0 && rest[1] == 0, std::abs(first + second) <= 128);
    }
  }
}

class QuantizedGemmTest : public TacticsTest {
 protected:
  void CheckFamily(const std::string& family, std::string (*draw)(Case&)) {
    constexpr int kSeeds = 20;
    int64_t targets =
        hwy::SupportedTargets() & (HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON);
    for (; targets != 0; targets &= targets - 1) {
      const int64_t target = targets & -targets;
      SCOPED_TRACE(hwy::TargetName(target));
      // Only the products of bytes are built for VNNI.
      hwy::SetSupportedTargetsForTest(target == HWY_AVX3_DL ? target | HWY_AVX3 : target);
      families_.clear();
      for (int seed = 0; seed < kSeeds; ++seed) {
        Case c(seed, platform_);
        const auto problems = ParseProblems(draw(c), platform_.ops(), platform_.allocator());
        ASSERT_THAT(problems, IsOk());
        for (const Problem& problem : *problems) Check(problem);
      }
      EXPECT_GE(families_[family], kSeeds / 2);
    }
  }

  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

std::string Byte(Case& c) { return c.Coin() ? "int8" : "uint8"; }

std::string Convolution(Case& c, int64_t groups, int64_t inputs, int64_t outputs, int64_t side) {
  const std::string x = Byte(c);
  const std::string y = Byte(c);
  std::string text = absl::StrFormat(
      "quantized_conv2d Input=%s[2,%d,%d,%d] Filter=const:%s[%d,%d,%d,%d] XZeroPoint=%s[1] "
      "YZeroPoint=const:%s[%d] groups=%d strides=[%d,%d] paddings=[1,0,%d,1]",
      x, groups * inputs, c.Between(5, 12), c.Between(5, 40), y, groups * outputs, inputs, side,
      side, x, y, groups * outputs, groups, c.Between(1, 2), c.Between(1, 2), c.Between(0, 2));
  if (c.Coin()) absl::StrAppend(&text, " Scale=const:float32[1] OutZeroPoint=const:", x, "[1]");
  return text;
}

TEST_F(QuantizedGemmTest, Dense) {
  CheckFamily("simd/quantized_gemm", [](Case& c) {
    return Convolution(c, c.Between(1, 2), c.Channels(), c.Between(2, 70), c.Between(1, 3));
  });
}

TEST_F(QuantizedGemmTest, Depthwise) {
  CheckFamily("simd/quantized_depthwise",
              [](Case& c) { return Convolution(c, c.Between(16, 70), 1, 1, c.Coin() ? 3 : 5); });
}

TEST_F(QuantizedGemmTest, Blockwise) {
  CheckFamily("simd/blockwise", [](Case& c) {
    const int64_t blocks = c.Between(1, 20);
    const int64_t columns = c.Between(1, 70);
    const bool packed = c.Coin();
    return absl::StrFormat(
        "blockwise_matmul X=float32[%d,%d] Y=const:uint8[%d,%d] Scale=const:float32[%d,%d] "
        "ZeroPoint=const:float32[] block_size=32 trans_y=true %s",
        c.OneOf<int64_t>({1, 2, 3, 8, 50}), 32 * blocks - c.Between(0, 9), columns,
        (packed ? 16 : 32) * blocks, blocks, columns, packed ? "bits=4 packed=true" : "");
  });
}

}  // namespace
}  // namespace opserve
