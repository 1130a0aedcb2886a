// Every tactic, in every layout, against the reference kernel, on seeded random problems.

#include "core/ops/reorder.h"
#include "tests/unit/tactics_support.h"

namespace opserve {
namespace {

void Convolution(Case& c, bool transposed) {
  const bool depthwise = c.Between(0, 3) == 0;
  const int64_t groups = depthwise ? c.Channels() : c.OneOf<int64_t>({1, 1, 2});
  const int64_t in = depthwise ? 1 : c.Channels();
  const int64_t out = depthwise ? 1 : c.Channels();
  const Shape image = c.Image(groups * in);
  const Ints kernel = c.Pair(1, 3);
  const Ints strides = c.Pair(1, 2);
  const Ints dilations = c.Pair(1, 2);
  const Ints paddings = {c.Between(0, 2), c.Between(0, 2), c.Between(0, 2), c.Between(0, 2)};
  Attributes attrs = {
      {"groups", groups}, {"strides", strides}, {"dilations", dilations}, {"paddings", paddings}};
  const Ints extra = {c.Between(0, strides[0] - 1), c.Between(0, strides[1] - 1)};
  if (transposed) attrs.Set("output_padding", extra);
  Shape result = {image[0], groups * out, 0, 0};
  for (size_t i = 0; i < 2; ++i) {
    const int64_t overhang =
        (kernel[i] - 1) * dilations[i] + 1 - paddings[2 * i] - paddings[2 * i + 1];
    result[2 + i] = transposed ? (image[2 + i] - 1) * strides[i] + overhang + extra[i]
                               : (image[2 + i] - overhang) / strides[i] + 1;
  }
  const std::string x = c.Input(image);
  const Shape filter = {groups * (transposed ? in : out), transposed ? out : in, kernel[0],
                        kernel[1]};
  c.Add(transposed ? "conv2d_transpose" : "conv2d",
        {{"Input", {x}}, {"Filter", {c.Input(filter, c.Coin())}}}, attrs, {{"Output", {"x"}}});
  c.AddEpilogue(result);
}

void Matmul(Case& c) {
  const int64_t m = c.Between(1, 40);
  const int64_t k = c.Between(1, 70);
  const int64_t n = c.Between(1, 70);
  const int64_t batch = c.Between(1, 3);
  const bool trans_x = c.Coin();
  const bool trans_y = c.Coin();
  const std::string x = c.Input({batch, trans_x ? k : m, trans_x ? m : k});
  const std::string y = c.Input({c.Coin() ? batch : 1, trans_y ? n : k, trans_y ? k : n}, c.Coin());
  c.Add("matmul_v2", {{"X", {x}}, {"Y", {y}}}, {{"trans_x", trans_x}, {"trans_y", trans_y}});
  c.AddEpilogue({batch, m, n});
}

void PointwiseChain(Case& c) {
  const Shape shape = c.Coin() ? c.Image(c.Channels()) : Shape{c.Between(1, 5), c.Between(1, 5000)};
  const std::string x = c.Input(shape);
  if (c.Coin()) {
    c.Add("gelu", {{"X", {x}}}, {{"approximate", true}});
  } else {
    c.Add(c.OneOf<std::string>({"exp", "sqrt"}), {{"X", {x}}});
  }
  c.AddEpilogue(shape);
}

void Pool(Case& c) {
  c.Add("pool2d", {{"X", {c.Input(c.Image(c.Channels()))}}},
        {{"pooling_type", c.Coin() ? "max" : "avg"},
         {"ksize", c.Pair(2, 4)},
         {"strides", c.Pair(1, 3)},
         {"paddings", Ints{c.Between(0, 1), c.Between(0, 1), c.Between(0, 1), c.Between(0, 1)}},
         {"exclusive", c.Coin()},
         {"ceil_mode", c.Coin()},
         {"adaptive", c.Between(0, 3) == 0}});
}

void GlobalPool(Case& c) {
  c.Add("pool2d",
        {{"X", {c.Input({c.Between(1, 2), c.Channels(), c.Between(1, 200), c.Between(1, 200)})}}},
        {{"pooling_type", "avg"}, {"global_pooling", true}});
}

void Resize(Case& c) {
  c.Add(c.Coin() ? "nearest_interp_v2" : "bilinear_interp_v2",
        {{"X", {c.Input(c.Image(c.Channels()))}}},
        {{"out_h", c.Between(1, 50)},
         {"out_w", c.Between(1, 50)},
         {"align_corners", c.Coin()},
         {"align_mode", c.Between(0, 1)}});
}

void ConcatAndSplit(Case& c) {
  const int64_t axis = c.Coin() ? 1 : c.Between(0, 3);
  Shape shape = c.Image(c.Channels());
  Strings pieces;
  Ints sections;
  for (int i = 0; i < 3; ++i) {
    shape[axis] = sections.emplace_back(c.OneOf<int64_t>({1, 8, 16, 16, 16, 32}));
    pieces.push_back(c.Input(shape));
  }
  c.Add("concat", {{"X", pieces}}, {{"axis", axis}});
  c.Add("split", {{"X", {"x"}}}, {{"axis", axis}, {"sections", sections}},
        {{"Out", {"a", "b", "c"}}});
}

void Movement(Case& c) {
  const int64_t group = c.OneOf<int64_t>({2, 3, 4});
  c.Add("shuffle_channel", {{"X", {c.Input(c.Image(group * c.Channels()))}}}, {{"group", group}});
  c.Add("slice", {{"Input", {"x"}}},
        {{"axes", Ints{2, 3}}, {"starts", c.Pair(0, 3)}, {"ends", c.Pair(4, 50)}});
  c.Add("transpose2", {{"X", {"x"}}},
        {{"axis", c.OneOf<Ints>({{0, 1, 3, 2}, {3, 2, 1, 0}, {0, 2, 1, 3}, {1, 0, 2, 3}})}});
}

void Normalization(Case& c) {
  const Shape shape = c.Image(c.Channels());
  const std::string x = c.Input(shape);
  OpSpec::Slots inputs = {{"X", {x}}};
  for (const char* slot : {"Scale", "Bias"}) {
    if (c.Coin()) inputs.push_back({slot, {c.Input({shape[3]}, c.Coin())}});
  }
  c.Add("layer_norm", inputs, {{"begin_norm_axis", 3}}, {{"Y", {"x"}}});
  c.Add("softmax", {{"X", {"x"}}}, {{"axis", c.Between(0, 3)}});
}

void Attention(Case& c) {
  const Shape scores = {c.Between(1, 2), c.Between(1, 3), c.Between(1, 40), c.Between(1, 250)};
  const int64_t depth = c.Between(1, 20);
  const std::string q = c.Input({scores[0], scores[2], scores[1], depth});
  OpSpec::Slots inputs = {{"Q", {q}},
                          {"K", {c.Input({scores[0], scores[3], scores[1], depth})}},
                          {"V", {c.Input({scores[0], scores[3], scores[1], c.Between(1, 20)})}}};
  for (const char* slot : {"Mask", "Keep"}) {
    Shape shape = scores;
    for (int64_t& dim : shape) dim = c.Coin() ? 1 : dim;
    if (c.Coin()) inputs.push_back({slot, {c.Input(shape)}});
  }
  c.Add("attention", inputs, {{"scale", 0.5}, {"zero_nan_rows", c.Coin()}});
}

TEST_F(TacticsTest, Attention) { CheckSeeds(Attention); }
TEST_F(TacticsTest, Conv) {
  CheckSeeds([](Case& c) { Convolution(c, false); });
}
TEST_F(TacticsTest, ConvTranspose) {
  CheckSeeds([](Case& c) { Convolution(c, true); });
}
TEST_F(TacticsTest, Matmul) { CheckSeeds(Matmul); }
TEST_F(TacticsTest, Pointwise) { CheckSeeds(PointwiseChain); }
TEST_F(TacticsTest, Pool) { CheckSeeds(Pool); }
TEST_F(TacticsTest, GlobalPool) { CheckSeeds(GlobalPool); }
TEST_F(TacticsTest, Resize) { CheckSeeds(Resize); }
TEST_F(TacticsTest, ConcatAndSplit) { CheckSeeds(ConcatAndSplit); }
TEST_F(TacticsTest, Movement) { CheckSeeds(Movement); }
TEST_F(TacticsTest, Normalization) { CheckSeeds(Normalization); }

TEST_F(TacticsTest, Reorder) {
  for (const Layout from : kCommonLayouts) {
    for (const Layout to : kCommonLayouts) {
      if (from == to) continue;
      EXPECT_GE(Check(ReorderProblem({DType::kFloat32, {2, 48, 5, 7}, from}, to)), 1);
    }
  }
}

}  // namespace
}  // namespace opserve
