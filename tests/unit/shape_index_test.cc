#include "core/autotune/shape_index.h"

#include "core/autotune/cache/tuning_cache.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;

constexpr char kDevice[] = "fake cpu";

class ShapeIndexTest : public ::testing::Test {
 protected:
  // X[batch, rows, depth] times a constant of [depth, 8].
  Problem Product(int64_t batch, int64_t rows, int64_t depth = 4, int64_t axis = 0) {
    const TensorType weights{DType::kFloat32, {depth, 8}};
    return {.schema = &schema_,
            .attrs = {{"axis", axis}},
            .inputs = {{"X", {DType::kFloat32, {batch, rows, depth}}},
                       {"W", weights, Tensor::Allocate(weights, allocator_, "").value()}},
            .outputs = {{DType::kFloat32, {batch, rows, 8}}}};
  }

  void Store(const Problem& problem) { StoreText(ToString(problem)); }
  void StoreText(const std::string& text) {
    cache_.Add({{kDevice, text, "product", {"lib/a", "1", 1}}}, 0);
  }

  ShapeIndex::Result Find(const Problem& problem, bool batch = true, bool rows = true) {
    return index_.Find(kDevice, problem, ToString(problem),
                       {batch, rows, false, false, false, batch, rows, false});
  }

  bool Covered(const Problem& problem, bool batch = true, bool rows = true) {
    const ShapeIndex::Result found = Find(problem, batch, rows);
    return !found.neighbors.empty() && found.neighbors[0].covers;
  }

  const OpSchema schema_ = OpSchema("product").Tunable("product");
  HostAllocator allocator_{size_t{1} << 20};
  TuningCache cache_{{}, {kDevice}};
  ShapeIndex index_{cache_};
};

TEST_F(ShapeIndexTest, ARangeSpansAFactorOfTwoInWork) {
  Store(Product(1, 100));
  EXPECT_FALSE(Covered(Product(1, 70)));
  EXPECT_TRUE(Covered(Product(1, 71)));
  EXPECT_TRUE(Covered(Product(1, 141)));
  EXPECT_FALSE(Covered(Product(1, 142)));
}

TEST_F(ShapeIndexTest, PowersOfTwoCoverEveryLength) {
  for (int64_t rows = 2; rows <= 512; rows *= 2) Store(Product(1, rows));
  for (int64_t rows = 3; rows < 512; ++rows) {
    EXPECT_TRUE((rows & (rows - 1)) == 0 || Covered(Product(1, rows))) << rows;
  }
}

TEST_F(ShapeIndexTest, OnlyFreeSizesMayDiffer) {
  Store(Product(2, 50));
  EXPECT_TRUE(Covered(Product(4, 25)));
  EXPECT_FALSE(Covered(Product(4, 25), /*batch=*/false));
  EXPECT_FALSE(Covered(Product(2, 51), true, /*rows=*/false));
  EXPECT_EQ(Find(Product(2, 51), false, false).neighbors.size(), 1);
}

TEST_F(ShapeIndexTest, GuessesFromTheNearestEntryUpToEightTimesTheSize) {
  Store(Product(1, 10));
  Store(Product(1, 100));
  EXPECT_EQ(Find(Product(1, 20)).neighbors.at(0).scale, 2);
  EXPECT_EQ(Find(Product(1, 800)).neighbors.at(0).scale, 8);
  EXPECT_THAT(Find(Product(1, 900)).neighbors, IsEmpty());
}

TEST_F(ShapeIndexTest, IgnoresOtherWeightsAttributesAndRemovedEntries) {
  Store(Product(1, 100));
  EXPECT_THAT(Find(Product(1, 101, /*depth=*/5)).neighbors, IsEmpty());
  EXPECT_THAT(Find(Product(1, 101, 4, /*axis=*/1)).neighbors, IsEmpty());
  ASSERT_THAT(cache_.Clear(), IsOk());
  EXPECT_THAT(Find(Product(1, 101)).neighbors, IsEmpty());
}

TEST_F(ShapeIndexTest, IgnoresAnImportedEntryWithImpossibleSizes) {
  for (const std::string rows : {"0", "-100", "x", "99999999999999999999"}) {
    StoreText("product X=float32[1," + rows + ",4] W=const:float32[4,8] axis=0 -> float32[1," +
              rows + ",8]");
  }
  EXPECT_THAT(Find(Product(1, 100)).neighbors, IsEmpty());
}

TEST_F(ShapeIndexTest, ProblemsThatShareARangeCoverEachOther) {
  const uint64_t range = Find(Product(1, 100)).range;
  Store(Product(1, 100));
  int sharing = 0;
  for (int64_t rows = 50; rows < 200; ++rows) {
    if (rows == 100 || Find(Product(1, rows)).range != range) continue;
    EXPECT_TRUE(Covered(Product(1, rows))) << rows;
    ++sharing;
  }
  EXPECT_GT(sharing, 20);
}

}  // namespace
}  // namespace opserve
