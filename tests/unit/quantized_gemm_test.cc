// Products of quantised tensors, in each instruction set of the CPU.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/autotune/tactic_runner.h"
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
    const auto check = [&] {
      families_.clear();
      for (int seed = 0; seed < kSeeds; ++seed) {
        Case c(seed, platform_);
        Check(Parse(draw(c)));
      }
      EXPECT_GE(families_[family], kSeeds / 2);
    };
    ForEachTarget(check, /*with_vnni=*/true);
  }

  Problem Parse(const std::string& text) {
    return ParseProblems(text, platform_.ops(), platform_.allocator()).value().back();
  }

  // The tuner's data are random. This checks every tactic on data that `change` has a say in.
  void CheckWith(const std::string& text,
                 const std::function<void(std::span<const Tensor>)>& change) {
    const TestInputs test = MakeTestInputs(Parse(text), platform_.allocator()).value();
    change(test.inputs);
    const auto check = [&] {
      TacticRunner runner(test.problem, test.inputs, site(), platform_.allocator());
      const auto run = [&](const Candidate& candidate) {
        return runner.Compute(runner.Prepare(candidate).value()).value()[0];
      };
      const Tensor expected = run(platform_.kernels().Reference(test.problem).value());
      const auto candidates =
          platform_.kernels().List(test.problem, platform_.host().info().backends);
      ASSERT_FALSE(candidates.empty());
      for (const Candidate& candidate : candidates) {
        EXPECT_TRUE(run(candidate).bytes() == expected.bytes())
            << candidate.tactic.id << " on " << text;
      }
    };
    ForEachTarget(check, /*with_vnni=*/true);
  }
};

void Fill(const Tensor& tensor, int value) {
  std::fill_n(tensor.as<uint8_t>(), tensor.type().elements(), static_cast<uint8_t>(value));
}

// As most quantisers leave them.
void CenterWeights(std::span<const Tensor> inputs) {
  Fill(inputs[3], inputs[3].type().dtype == DType::kInt8 ? 0 : 128);
}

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
    return Convolution(c, c.Between(1, 2), c.Channels(), c.Between(2, 140), c.Between(1, 3));
  });
}

TEST_F(QuantizedGemmTest, PictureInThePlainLayout) {
  CheckFamily("simd/quantized_gemm",
              [](Case& c) { return Convolution(c, 1, 3, c.Between(8, 70), c.Between(2, 5)); });
}

TEST_F(QuantizedGemmTest, Depthwise) {
  CheckFamily("simd/quantized_depthwise",
              [](Case& c) { return Convolution(c, c.Between(16, 70), 1, 1, c.Coin() ? 3 : 5); });
}

TEST_F(QuantizedGemmTest, WeightsWithoutZeroPoints) {
  for (int seed = 0; seed < 16; ++seed) {
    Case c(seed, platform_);
    CheckWith(Convolution(c, c.Between(16, 150), 1, 1, c.Coin() ? 3 : 5), CenterWeights);
    CheckWith(Convolution(c, 1, c.Channels(), c.Between(2, 140), c.Between(1, 3)), CenterWeights);
  }
}

TEST_F(QuantizedGemmTest, SumsThatFloat32CannotHoldAreExact) {
  for (const char* text :
       {"quantized_matmul X=uint8[9,4099] Y=const:int8[4099,70]",
        "quantized_conv2d Input=uint8[1,300,5,5] Filter=const:int8[70,300,3,3] paddings=[1,1]"}) {
    CheckWith(absl::StrCat(text, " XZeroPoint=uint8[1] YZeroPoint=const:int8[1]"), [](auto inputs) {
      for (const Tensor& factor : inputs.first(2)) {
        const int large = factor.type().dtype == DType::kInt8 ? 0x7C : 0xFC;
        for (uint8_t& byte : std::span(factor.template as<uint8_t>(), factor.type().elements())) {
          byte = byte % 4 | large;
        }
      }
      Fill(inputs[2], 0);
      CenterWeights(inputs);
    });
  }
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
