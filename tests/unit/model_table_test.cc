#include "server/models/model_table.h"

#include "absl/cleanup/cleanup.h"
#include "core/base/limits.h"
#include "tests/unit/engine_support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;

// A negative idle time expires every load that no call is using, without sleeping.
constexpr std::chrono::seconds kAtOnce(-1);

class ModelTableTest : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    table_ = std::make_unique<ModelTable>(*engine_, 1 << 20);
    a_ = MakeModel("a", "relu", {{"X", {"x"}}});
    b_ = MakeModel("b", "relu", {{"X", {"x"}}});
  }

  void Load(LoadedModel loaded, const std::string& holder = "") {
    ASSERT_THAT(table_->Load(std::move(loaded), absl::OkStatus(), holder), IsOk());
  }

  LoadedModel Find(const std::string& reference, const std::string& holder = "") {
    return table_->Find(reference, holder).value();
  }

  Strings ListedNames() {
    Strings names;
    for (const LoadedModel& loaded : table_->List()) names.push_back(loaded.name);
    return names;
  }

  const absl::Status not_admin_ = absl::PermissionDeniedError("not an admin");
  std::unique_ptr<ModelTable> table_;
  std::shared_ptr<const Model> a_;
  std::shared_ptr<const Model> b_;
};

TEST_F(ModelTableTest, FindsAModelByNameAndByHandle) {
  Load({a_, "resnet"});
  EXPECT_EQ(Find("resnet").model, a_);
  EXPECT_EQ(Find("a").model, a_);
  EXPECT_THAT(table_->Find("resnat"), StatusIs(StatusCode::kNotFound, HasSubstr("'resnet'")));
}

TEST_F(ModelTableTest, ReplacingANameUnloadsTheOldModelButNotForRunningCalls) {
  Load({a_, "m"});
  const LoadedModel running = Find("m");
  Load({b_, "m"});
  EXPECT_EQ(Find("m").model, b_);
  EXPECT_EQ(table_->FindResident("a"), nullptr);
  EXPECT_EQ(running.model, a_);
  EXPECT_TRUE(a_->unloaded());
}

TEST_F(ModelTableTest, OnlyAnAdminChangesNamedModels) {
  EXPECT_EQ(table_->Load({a_, "m"}, not_admin_), not_admin_);
  Load({a_, "m"});
  EXPECT_EQ(table_->Unload("m", not_admin_), not_admin_);
  EXPECT_EQ(table_->Unload("a", not_admin_), not_admin_);
  EXPECT_THAT(table_->Load({b_}, not_admin_), IsOk());
  EXPECT_THAT(table_->Unload("b", not_admin_), IsOk());
  EXPECT_THAT(ListedNames(), ElementsAre("m"));
}

TEST_F(ModelTableTest, KeepsAnUnnamedModelUntilEachHolderHasUnloadedIt) {
  Load({.model = a_, .defaults = {.device = "cpu"}}, "ann");
  Load({a_}, "bob");
  EXPECT_EQ(Find("a", "ann").defaults.device, "cpu");
  EXPECT_EQ(Find("a", "bob").defaults.device, "");
  EXPECT_THAT(table_->Unload("a", not_admin_, "ann"), IsOk());
  EXPECT_THAT(table_->Unload("a", not_admin_, "ann"), StatusIs(StatusCode::kNotFound));
  EXPECT_EQ(table_->FindResident("a"), a_);
  EXPECT_THAT(table_->Unload("a", not_admin_, "bob"), IsOk());
  EXPECT_EQ(table_->FindResident("a"), nullptr);
}

TEST_F(ModelTableTest, ExpiresOnlyUnnamedLoadsThatNoCallIsUsing) {
  Load({a_}, "ann");
  Load({b_, "m"});
  {
    const LoadedModel running = Find("a", "ann");
    table_->UnloadIdle(std::chrono::seconds(0));
    EXPECT_FALSE(table_->HasExpired("a", "ann"));
  }
  table_->UnloadIdle(kAtOnce);
  EXPECT_TRUE(table_->HasExpired("a", "ann"));
  EXPECT_THAT(table_->Find("a", "ann"), StatusIs(StatusCode::kNotFound, HasSubstr("was idle")));
  EXPECT_THAT(ListedNames(), ElementsAre("m"));
}

TEST_F(ModelTableTest, AReservedNameTakesOnlyRepositoryVersions) {
  Load({a_, "m"});
  EXPECT_TRUE(table_->Reserve("m"));
  EXPECT_THAT(ListedNames(), IsEmpty());
  EXPECT_THAT(table_->Load({a_, "m"}), StatusIs(StatusCode::kFailedPrecondition));
  Load({.model = a_, .name = "m/1", .version = 1});
  Load({.model = b_, .name = "m/2", .version = 2});
  Load({.model = b_, .name = "m", .version = 2});
  EXPECT_THAT(ListedNames(), ElementsAre("m", "m/1"));
  EXPECT_THAT(table_->Unload("m"), IsOk());
  EXPECT_THAT(ListedNames(), IsEmpty());
}

TEST_F(ModelTableTest, ACallByHandleHasBatchingSettingsOnlyIfEveryLoadHasSome) {
  Load({a_, "plain"});
  Load({.model = a_, .name = "batched", .batching = {.max_batch_size = 4}});
  EXPECT_FALSE(Find("a").batching.enabled());
  EXPECT_THAT(table_->Unload("plain"), IsOk());
  EXPECT_EQ(Find("a").batching.max_batch_size, 4);
}

TEST_F(ModelTableTest, MaxModelsRefusesANewNameButNotAReplacement) {
  const absl::Cleanup restore = [before = GetLimits()] { SetLimits(before); };
  SetLimits({.models = 1});
  Load({a_, "m"});
  EXPECT_THAT(table_->CheckRoomFor("n"), StatusIs(StatusCode::kResourceExhausted));
  EXPECT_THAT(table_->Load({b_, "n"}), StatusIs(StatusCode::kResourceExhausted));
  Load({b_, "m"});
}

}  // namespace

}  // namespace opserve
