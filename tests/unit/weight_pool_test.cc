#include "core/kernel/weight_pool.h"

#include <algorithm>
#include <numeric>

#include "core/backends/cpu/cpu_device.h"
#include "core/tensor/spill.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr int64_t kElements = 1 << 18;

class WeightPoolTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_THAT(RegisterCpu(platform_, 1), IsOk()); }

  Tensor Counting(int32_t first = 0) {
    Tensor tensor =
        Tensor::Allocate({DType::kInt32, {kElements}}, platform_.allocator(), "").value();
    std::iota(tensor.as<int32_t>(), tensor.as<int32_t>() + kElements, first);
    return tensor;
  }

  Buffer Pack(const Tensor& source, std::string_view format = "panels") {
    return pool_.Get(source, format, platform_.host(), 100, [](void*) { return absl::OkStatus(); })
        .value();
  }

  Tensor Fold(const Tensor& source) {
    const auto compute = [&] {
      ++folds_;
      return std::vector{Counting(1)};
    };
    return pool_.Fold("add 1", {&source, 1}, {&source.type(), 1}, compute).value()[0];
  }

  Platform platform_{size_t{1} << 30};
  WeightPool pool_;
  int folds_ = 0;
};

TEST_F(WeightPoolTest, PacksOnceForEachFormatWhileACopyIsHeld) {
  const Tensor weights = Counting();
  const Buffer packed = Pack(weights);
  EXPECT_EQ(Pack(weights), packed);
  EXPECT_NE(Pack(weights, "other"), packed);
  EXPECT_EQ(pool_.bytes_made(), 200);
  EXPECT_EQ(pool_.bytes(), 100);
}

TEST_F(WeightPoolTest, AConstantAtAFreedAddressIsAnotherConstant) {
  const Buffer packed = Pack(Counting(0));
  EXPECT_NE(Pack(Counting(5)), packed);
  EXPECT_EQ(Pack(Counting(0)), packed);
}

TEST_F(WeightPoolTest, AFoldedConstantKeepsItsIdentityWhenItIsMadeAgain) {
  const Tensor weights = Counting();
  pool_.Register(weights);
  Tensor folded = Fold(weights);
  EXPECT_EQ(Fold(weights).data(), folded.data());
  const Buffer packed = Pack(folded);
  folded = Tensor();
  EXPECT_EQ(Pack(Fold(weights)), packed);
  EXPECT_EQ(folds_, 2);
}

TEST_F(WeightPoolTest, ASourceIsUnreadUnlessAPlanReadsItInPlace) {
  const Tensor weights = Counting();
  pool_.Register(weights);
  EXPECT_THAT(pool_.UnreadSources(), IsEmpty());
  Buffer in_place = pool_.ReadInPlace(weights);
  Pack(weights);
  EXPECT_THAT(pool_.UnreadSources(), IsEmpty());
  in_place.reset();
  EXPECT_THAT(pool_.UnreadSources(), SizeIs(1));
}

TEST_F(WeightPoolTest, ASpilledConstantTakesNoMemoryAndStaysReadable) {
  const HostAllocator& allocator = platform_.allocator();
  const size_t before = SpilledBytes();
  Tensor weights = Counting();
  const std::string bytes(weights.bytes());
  for (int pass = 0; pass < 2; ++pass) {
    const absl::Status status = Spill({&weights.buffer(), 1}, BuildFolder());
    if (absl::IsFailedPrecondition(status)) GTEST_SKIP() << status;
    ASSERT_THAT(status, IsOk());
    EXPECT_LT(allocator.tracked_bytes(), bytes.size() / 4);
    EXPECT_EQ(SpilledBytes() - before + allocator.tracked_bytes(), bytes.size());
    EXPECT_TRUE(weights.bytes() == bytes);
  }
  weights = Tensor();
  EXPECT_EQ(allocator.tracked_bytes(), 0);
  EXPECT_EQ(SpilledBytes(), before);
  EXPECT_EQ(Counting().IntAt(kElements - 1), kElements - 1);  // The heap can use the pages again.
}

TEST_F(WeightPoolTest, AFailedSpillChangesNothing) {
  const Tensor weights = Counting();
  EXPECT_THAT(Spill({&weights.buffer(), 1}, "/dev/null/not-a-folder"),
              StatusIs(StatusCode::kFailedPrecondition));
  EXPECT_EQ(platform_.allocator().tracked_bytes(), weights.type().bytes());
  EXPECT_EQ(weights.IntAt(kElements / 2), kElements / 2);
}

}  // namespace
}  // namespace opserve
