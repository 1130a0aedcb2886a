#include "core/runtime/state_memory.h"

#include "tests/unit/engine_support.h"

namespace opserve {
namespace {

class StateMemoryTest : public EngineTest {
 protected:
  Tensor Growing(int64_t bytes) {
    return {{DType::kUInt8, {bytes}}, AllocateState(platform_.host(), bytes, true).value()};
  }
};

TEST_F(StateMemoryTest, GrowsInPlaceUntilItsRoomIsUsed) {
  const Tensor first = Growing(100);
  EXPECT_EQ(CapacityOf(first), 150);
  const Tensor second({DType::kUInt8, {120}}, TryToExtend(first, 120));
  EXPECT_EQ(second.data(), first.data());
  EXPECT_EQ(TryToExtend(second, 151), nullptr);
  EXPECT_EQ(TryToExtend(second, 150).get(), first.data());
}

TEST_F(StateMemoryTest, GivesItsRoomToOnlyOneResult) {
  const Tensor state = Growing(100);
  EXPECT_NE(TryToExtend(state, 110), nullptr);
  EXPECT_EQ(TryToExtend(state, 110), nullptr);
}

TEST_F(StateMemoryTest, FindsNoRoomBehindOtherTensors) {
  const Tensor plain = Tensor::Allocate({DType::kUInt8, {9}}, platform_.allocator(), "").value();
  EXPECT_FALSE(IsState(plain));
  EXPECT_EQ(TryToExtend(plain, 10), nullptr);
  EXPECT_TRUE(IsState(AsState(plain)));
  EXPECT_EQ(TryToExtend(AsState(plain), 10), nullptr);
}

}  // namespace
}  // namespace opserve
