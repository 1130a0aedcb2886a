// Our convolutions and products, on the shapes that each is for, in each instruction set of the
// CPU.

#include "core/kernel/parallel.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

constexpr int kSeeds = 12;

struct Layer {
  int64_t outputs;
  Ints kernel;
  Ints strides = {1, 1};
  Ints paddings = {0, 0, 0, 0};
  int64_t groups = 1;
};

Ints Paddings(Case& c, int64_t most) {
  return {c.Between(0, most), c.Between(0, most), c.Between(0, most), c.Between(0, most)};
}

Shape FilterOf(const Layer& layer, const Shape& image) {
  return {layer.outputs, image[1] / layer.groups, layer.kernel[0], layer.kernel[1]};
}

Shape OutputOf(const Layer& layer, const Shape& image) {
  Shape shape = {image[0], layer.outputs};
  for (size_t i = 0; i < 2; ++i) {
    const int64_t padded = image[2 + i] + layer.paddings[2 * i] + layer.paddings[2 * i + 1];
    shape.push_back((padded - layer.kernel[i]) / layer.strides[i] + 1);
  }
  return shape;
}

void AddLayer(Case& c, const Shape& image, const Layer& layer) {
  const std::string x = c.Input(image);
  OpSpec::Slots inputs = {{"Input", {x}}, {"Filter", {c.Input(FilterOf(layer, image), true)}}};
  if (c.Coin()) inputs.push_back({"Bias", {c.Input({layer.outputs}, c.Coin())}});
  c.Add("conv2d", inputs,
        {{"strides", layer.strides}, {"paddings", layer.paddings}, {"groups", layer.groups}},
        {{"Output", {"x"}}});
  c.AddEpilogue(OutputOf(layer, image));
}

Layer DepthwiseLayer(Case& c, int64_t channels) {
  return {channels,
          {c.Between(1, 5), c.OneOf<int64_t>({3, 5, 7})},
          c.Pair(1, 2),
          Paddings(c, 3),
          channels};
}

void Winograd(Case& c) {
  AddLayer(c, {c.Between(1, 2), c.Between(16, 70), c.Between(3, 22), c.Between(3, 22)},
           {c.Between(16, 70), {3, 3}, {1, 1}, Paddings(c, 2)});
}

void Deep(Case& c) {
  AddLayer(c, {c.Between(1, 2), c.Between(100, 900), c.Between(3, 9), c.Between(3, 9)},
           {c.Between(1, 70), c.Pair(1, 2), c.Pair(1, 2), Paddings(c, c.Between(0, 1))});
}

void Grouped(Case& c) {
  const int64_t groups = c.Between(2, 5);
  AddLayer(c, c.Image(groups * c.Between(1, 20)),
           {groups * c.Between(16, 40), c.Pair(1, 3), c.Pair(1, 2), Paddings(c, c.Between(0, 1)),
            groups});
}

void Stem(Case& c) {
  AddLayer(c, c.Image(c.Between(1, 4)), {c.Channels(), c.Pair(1, 7), c.Pair(1, 3), Paddings(c, 3)});
}

void Line(Case& c) {
  AddLayer(c, {c.Between(1, 3), c.Channels(), 1, c.Between(11, 700)},
           {c.Channels(),
            {1, c.Between(2, 11)},
            {1, c.Between(1, 3)},
            {0, 0, c.Between(0, 40), c.Between(0, 40)}});
}

void Depthwise(Case& c) {
  const int64_t channels = c.Between(16, 70);
  AddLayer(c, c.Image(channels), DepthwiseLayer(c, channels));
}

void Patches(Case& c) {
  const Shape image = c.Image(c.Channels());
  const Ints kernel = c.Pair(1, 3);
  const int64_t outputs = c.Channels();
  const std::string x = c.Input(image);
  c.Add("conv2d_transpose",
        {{"Input", {x}},
         {"Filter", {c.Input({image[1], outputs, kernel[0], kernel[1]}, true)}},
         {"Bias", {c.Input({outputs}, c.Coin())}}},
        {{"strides", kernel}}, {{"Output", {"x"}}});
  c.AddEpilogue({image[0], outputs, image[2] * kernel[0], image[3] * kernel[1]});
}

void OverlappingPatches(Case& c) {
  const Shape image = {c.Between(1, 2), c.Channels(), c.Between(1, 5), c.Between(24, 160)};
  const Ints strides = {c.Between(1, 2), c.OneOf<int64_t>({1, 2, 3, 8})};
  const Ints kernel = {strides[0] + c.Between(0, 2), strides[1] + c.Between(1, 9)};
  const Ints paddings = {0, c.Between(0, kernel[0] - 1), c.Between(0, 9), c.Between(0, 9)};
  const Ints extra = {c.Between(0, strides[0] - 1), c.Between(0, strides[1] - 1)};
  Shape output = {image[0], c.OneOf<int64_t>({1, 16, 24, 70, 128})};
  for (size_t i = 0; i < 2; ++i) {
    output.push_back((image[2 + i] - 1) * strides[i] + kernel[i] + extra[i] - paddings[2 * i] -
                     paddings[2 * i + 1]);
  }
  const std::string x = c.Input(image);
  c.Add("conv2d_transpose",
        {{"Input", {x}},
         {"Filter", {c.Input({image[1], output[1], kernel[0], kernel[1]}, true)}},
         {"Bias", {c.Input({output[1]}, c.Coin())}}},
        {{"strides", strides}, {"paddings", paddings}, {"output_padding", extra}},
        {{"Output", {"x"}}});
  c.AddEpilogue(output);
}

void Wide(Case& c) {
  const int64_t height = c.Coin() ? 1 : 6;
  AddLayer(c, {c.Between(1, 2), c.Between(48, 150), height, c.Between(20, 60)},
           {c.Between(48, 200),
            {std::min(height, c.Between(1, 2)), c.Between(1, 4)},
            {1, 1},
            {0, 0, c.Between(0, 1), 0}});
}

void Block(Case& c) {
  const int64_t wide = c.Between(16, 50);
  const bool expands = c.Between(0, 3) > 0;
  Shape shape = {c.Between(1, 3), expands ? c.OneOf<int64_t>({3, 3, 10, 24}) : wide,
                 c.Between(15, 40), c.Between(15, 40)};
  std::vector<Layer> layers;
  if (expands) layers.push_back({wide, {1, 1}});
  if (shape[1] == 3) layers[0] = {wide, {3, 3}, c.Pair(1, 2), Paddings(c, 1)};
  layers.push_back(DepthwiseLayer(c, wide));
  if (!expands || c.Coin()) layers.push_back({c.Channels(), {1, 1}});

  const std::string x = c.Input(shape);
  Strings weights;
  Ints strides;
  Ints paddings;
  Ints groups;
  for (const Layer& layer : layers) {
    weights.push_back(c.Input(FilterOf(layer, shape), true));
    weights.push_back(c.Input({layer.outputs}, true));
    strides.insert(strides.end(), layer.strides.begin(), layer.strides.end());
    paddings.insert(paddings.end(), layer.paddings.begin(), layer.paddings.end());
    groups.push_back(layer.groups);
    shape = OutputOf(layer, shape);
  }
  Strings activations(layers.size() - 1);
  for (std::string& name : activations) {
    name = c.OneOf<std::string>({"none", "clip", "hard_swish", "relu", "swish"});
  }
  Floats parameters = {0.25, 0.5, 0.125, 2};
  parameters.resize(2 * activations.size());
  c.Add("conv_block", {{"Input", {x}}, {"Weights", weights}},
        {{"strides", strides},
         {"paddings", paddings},
         {"groups", groups},
         {"activations", activations},
         {"parameters", parameters}},
        {{"Output", {"x"}}});
  c.AddEpilogue(shape);
}

void LargeProduct(Case& c) {
  const Shape left = {c.Between(1, 2), c.Between(64, 130), 32 * c.Between(8, 28)};
  const int64_t columns = 64 * c.Between(4, 7);
  const bool transposed = c.Coin();
  const std::string x = c.Input(left);
  const std::string y =
      c.Input(transposed ? Shape{columns, left[2]} : Shape{left[2], columns}, true);
  c.Add("matmul_v2", {{"X", {x}}, {"Y", {y}}}, {{"trans_y", transposed}});
  c.AddEpilogue({left[0], left[1], columns});
}

void BatchedProduct(Case& c) {
  const int64_t m = c.OneOf<int64_t>({1, 2, 7, 300});
  const int64_t k = c.OneOf<int64_t>({1, 5, 33, 530});
  const int64_t n = c.Coin() ? c.Between(1, 4) : c.Between(5, 60);
  const Ints batch = {c.Between(1, 2), c.Between(1, 3)};
  const auto factor = [&](int64_t rows, int64_t columns, bool transposed, size_t whole) {
    Shape shape = {c.Coin() ? 1 : batch[0], c.Coin() ? 1 : batch[1], rows, columns};
    shape[whole] = batch[whole];
    if (transposed) std::swap(shape[2], shape[3]);
    return c.Input(shape);
  };
  const bool trans_x = c.Coin();
  const bool trans_y = c.Coin();
  const std::string x = factor(m, k, trans_x, 0);
  const std::string y = factor(k, n, trans_y, 1);
  c.Add("matmul_v2", {{"X", {x}}, {"Y", {y}}}, {{"trans_x", trans_x}, {"trans_y", trans_y}});
  c.AddEpilogue({batch[0], batch[1], m, n});
}

class GemmTest : public TacticsTest {
 protected:
  void CheckFamily(const std::string& family, void (*draw)(Case&), int seeds = kSeeds) {
    ForEachTarget([&] {
      families_.clear();
      CheckSeeds(draw, seeds);
      EXPECT_GE(families_[family], seeds / 2);
    });
  }
};

TEST_F(GemmTest, Winograd) { CheckFamily("simd/winograd", Winograd); }
TEST_F(GemmTest, DeepConvolution) { CheckFamily("simd/conv", Deep); }
TEST_F(GemmTest, Grouped) { CheckFamily("simd/conv", Grouped); }
TEST_F(GemmTest, Stem) { CheckFamily("simd/conv", Stem); }
TEST_F(GemmTest, Line) { CheckFamily("simd/conv", Line); }
TEST_F(GemmTest, Depthwise) { CheckFamily("simd/depthwise", Depthwise); }
TEST_F(GemmTest, Patches) { CheckFamily("simd/conv_transpose", Patches); }
TEST_F(GemmTest, OverlappingPatches) { CheckFamily("simd/conv_transpose", OverlappingPatches); }
TEST_F(GemmTest, Paired) { CheckFamily("simd/paired_conv", Wide, 8); }
TEST_F(GemmTest, Block) { CheckFamily("simd/conv_block", Block, 3 * kSeeds); }
TEST_F(GemmTest, Batched) { CheckFamily("simd/batched_matmul", BatchedProduct, 150); }
TEST_F(GemmTest, Strassen) { CheckFamily("simd/strassen", LargeProduct, 6); }

// Under load, a kernel that was prepared for a large machine runs on fewer threads.
class NarrowTeamTest : public TacticsTest {
 protected:
  NarrowTeamTest() { threads_ = 12; }
  void TearDown() override { SetTeam({}); }
};

TEST_F(NarrowTeamTest, EveryKernelRunsOnFewerThreadsThanItWasPreparedFor) {
  for (const int threads : {1, 2, 3}) {
    SetTeam({threads});
    for (const auto draw :
         {Winograd, Deep, Grouped, Depthwise, Patches, OverlappingPatches, Block, BatchedProduct}) {
      CheckSeeds(draw, 4);
    }
    CheckSeeds(LargeProduct, 1);
  }
}

}  // namespace
}  // namespace opserve
