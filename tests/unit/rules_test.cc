// Bans, pins, version ranges and the rules file, on invented tactics.

#include "absl/strings/str_join.h"
#include "core/autotune/cache/replicated_store.h"
#include "core/autotune/rules/active_rules.h"
#include "core/autotune/rules/rules_file.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;

std::string RulesJson(std::string_view rules) {
  return absl::StrCat(R"({"format": 1, "rules": [)", rules, "]}");
}

Rule MakeRule(RuleText text) {
  if (text.reason.empty()) text.reason = "a test";
  return Rule::From(std::move(text)).value();
}

Rule Ban(const std::string& tactic) { return MakeRule({.action = "ban", .tactics = {tactic}}); }
Rule Pin(const std::string& tactic) { return MakeRule({.action = "pin", .tactics = {tactic}}); }

// Only its version is ever asked for.
class VersionedProvider : public KernelProvider {
 public:
  std::string version() const override { return version_text; }
  std::vector<Tactic> ListTactics(const Problem& /*problem*/, Layout /*layout*/) const override {
    return {};
  }
  absl::StatusOr<std::unique_ptr<Kernel>> Prepare(
      const Problem& /*problem*/, const Tactic& /*tactic*/,
      const PrepareContext& /*context*/) const override {
    return Unimplemented("");
  }

  std::string version_text = "3.5.1";
};

class AlgorithmSelectorTest : public ::testing::Test {
 protected:
  // The ids of the three tactics that the rules leave, with spaces between them.
  std::string Allowed(std::vector<Rule> rules, const std::vector<bool>& failed = {}) {
    const auto candidate = [this](std::string id, Layout layout) {
      return Candidate{&provider_, Backend::kCpu, {id, {layout, Layout::kPlain}, {layout}}};
    };
    const std::array candidates = {candidate("a/direct", Layout::kPlain),
                                   candidate("a/winograd", Layout::kChannelsLast),
                                   candidate("b/direct", Layout::kChannelsLast)};
    const TensorType type{DType::kFloat32, {1, 8, 4, 4}};
    const Problem problem{.schema = &schema_, .inputs = {{"X", type}}, .outputs = {type}};
    const AlgorithmSelector selector(std::move(rules));
    const auto exclusions = selector.Exclusions(device_, problem, candidates, failed);
    std::vector<std::string> ids;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (exclusions[i] == nullptr) ids.push_back(candidates[i].tactic.id);
    }
    return absl::StrJoin(ids, " ");
  }

  std::string AllowedAfterBan(RuleText text) {
    text.action = "ban";
    return Allowed({MakeRule(std::move(text))});
  }

  static constexpr char kAll[] = "a/direct a/winograd b/direct";
  const OpSchema schema_ = OpSchema("conv2d").Tunable("conv");
  const DeviceInfo device_{.kind = "gpu", .index = 1, .fingerprint = "Model X, driver 5"};
  VersionedProvider provider_;
};

TEST_F(AlgorithmSelectorTest, BansByTacticOrLibrary) {
  EXPECT_EQ(Allowed({}), kAll);
  EXPECT_EQ(Allowed({Ban("a/winograd")}), "a/direct b/direct");
  EXPECT_EQ(Allowed({Ban("*/direct")}), "a/winograd");
  EXPECT_EQ(AllowedAfterBan({.library = "A"}), "b/direct");
}

TEST_F(AlgorithmSelectorTest, NeedsEveryConditionButOnlyOneItemOfAList) {
  EXPECT_EQ(AllowedAfterBan({.families = {"conv", "pool"}, .dtypes = {"float32"}}), "");
  EXPECT_EQ(AllowedAfterBan({.families = {"conv"}, .dtypes = {"float16"}}), kAll);
  EXPECT_EQ(AllowedAfterBan({.families = {"pool"}, .dtypes = {"float32"}}), kAll);
  EXPECT_EQ(AllowedAfterBan({.problems = {"conv2d *[1,8,*"}}), "");
  EXPECT_EQ(AllowedAfterBan({.problems = {"conv2d *[2,8,*"}}), kAll);
}

TEST_F(AlgorithmSelectorTest, MatchesADeviceByKindNameOrFingerprint) {
  for (const char* device : {"gpu", "gpu:1", "Model X*"}) {
    EXPECT_EQ(AllowedAfterBan({.devices = {device}}), "") << device;
  }
  EXPECT_EQ(AllowedAfterBan({.devices = {"cpu", "gpu:0"}}), kAll);
}

TEST_F(AlgorithmSelectorTest, IgnoresTheLayoutOfWeights) {
  EXPECT_EQ(AllowedAfterBan({.layouts = {std::string(Name(Layout::kPlain))}}),
            "a/winograd b/direct");
}

TEST_F(AlgorithmSelectorTest, AVersionRangeIncludesItsStartAndExcludesItsEnd) {
  for (const auto& [version, banned] :
       {std::pair("3.4.9", false), std::pair("3.5", true), std::pair("3.9.99-rc1", true),
        std::pair("3.10", false), std::pair("4", false)}) {
    provider_.version_text = version;
    EXPECT_EQ(AllowedAfterBan({.library = "a", .from_version = "3.5", .before_version = "3.10"}),
              banned ? "b/direct" : kAll)
        << version;
  }
}

TEST_F(AlgorithmSelectorTest, AnUnknownVersionIsBannedButNotPinned) {
  provider_.version_text = "nightly";
  EXPECT_EQ(AllowedAfterBan({.library = "a", .from_version = "1"}), "b/direct");
  EXPECT_EQ(Allowed({MakeRule({.action = "pin", .library = "a", .from_version = "1"})}), kAll);
}

TEST_F(AlgorithmSelectorTest, TheLatestPinThatMatchesExcludesTheRest) {
  EXPECT_EQ(Allowed({Pin("a/*")}), "a/direct a/winograd");
  EXPECT_EQ(Allowed({Pin("a/*"), Pin("b/*")}), "b/direct");
  EXPECT_EQ(Allowed({Pin("a/*"), Pin("c/*")}), "a/direct a/winograd");
}

TEST_F(AlgorithmSelectorTest, ABanBeatsAPinInEitherOrder) {
  EXPECT_EQ(Allowed({Ban("a/direct"), Pin("a/*")}), "a/winograd");
  EXPECT_EQ(Allowed({Pin("a/*"), Ban("a/direct")}), "a/winograd");
}

TEST_F(AlgorithmSelectorTest, APinOnBannedOrFailedTacticsHasNoEffect) {
  EXPECT_EQ(Allowed({Pin("b/direct"), Ban("b/*")}), "a/direct a/winograd");
  EXPECT_EQ(Allowed({Pin("b/direct")}, /*failed=*/{false, false, true}), kAll);
}

TEST_F(AlgorithmSelectorTest, ABanOnSomeProblemsDoesNotBanTheTacticOrItsFamily) {
  const AlgorithmSelector selector(
      {MakeRule({.action = "ban", .tactics = {"a/direct"}, .problems = {"conv2d *"}}),
       Ban("a/winograd"), MakeRule({.action = "ban", .library = "b", .families = {"pool"}})});
  const LibraryBuild a{device_, "a"};
  const LibraryBuild b{device_, "b"};
  EXPECT_EQ(selector.BanOfTactic(a, "a/direct"), nullptr);
  EXPECT_EQ(selector.BanOfTactic(a, "a/winograd"), &selector.rules()[1]);
  EXPECT_EQ(selector.BanOfFamily(a, "conv", DType::kFloat32, Layout::kPlain), nullptr);
  EXPECT_EQ(selector.BanOfFamily(b, "pool", DType::kFloat32, Layout::kPlain), &selector.rules()[2]);
  EXPECT_THAT(selector.RulesFor(b), ElementsAre(&selector.rules()[2]));
}

TEST(RuleTest, ParsesVersions) {
  EXPECT_EQ(ToString(LibraryVersion::Parse("8.0.1").value_or(LibraryVersion{})), "8.0.1.0");
  EXPECT_EQ(LibraryVersion::ParsePrefix("3.13.4-rc"), LibraryVersion::Parse("3.13.4"));
  for (const char* text : {"", "v1", "1.", "1..2", "-1", "1.2.3.4.5", "1-rc", "99999999999"}) {
    EXPECT_FALSE(LibraryVersion::Parse(text).has_value()) << text;
  }
}

TEST(RuleTest, OnlyAStarIsSpecialInAPattern) {
  EXPECT_TRUE(MatchesPattern("*", ""));
  EXPECT_TRUE(MatchesPattern("a*b*c", "abbcbc"));
  EXPECT_TRUE(MatchesPattern("f(x=[1])*", "f(x=[1])"));
  EXPECT_FALSE(MatchesPattern("a.c", "abc"));
  EXPECT_FALSE(MatchesPattern("ab", "abc"));
  EXPECT_FALSE(MatchesPattern("ab*bc", "abc"));
}

TEST(RuleTest, ItsIdDependsOnlyOnTheActionAndTheConditions) {
  const Rule rule = MakeRule({.action = "ban", .from_version = "3", .tactics = {"a/x", "a/y"}});
  const Rule same = MakeRule({.action = " BAN ",
                              .from_version = "3.0",
                              .tactics = {"a/y", "a/x", "a/y"},
                              .reason = "another"});
  EXPECT_EQ(rule.id, same.id);
  EXPECT_NE(Ban("a/x").id, Ban("a/y").id);
  EXPECT_NE(Ban("a/x").id, Pin("a/x").id);
}

TEST(RulesFileTest, ReadsBackWhatItWrites) {
  const std::vector<Rule> rules = ParseRules(RulesJson(R"(
      // A list of one may be a plain string.
      {"action": "ban", "library": "a", "before_version": "2", "dtype": "float16", "reason": "r"},
      {"action": "pin", "tactic": ["a/x", "b/*"], "reason": "s", "source": "t"})"))
                                      .value();
  ASSERT_EQ(rules.size(), 2);
  EXPECT_THAT(rules[0].dtypes, ElementsAre(DType::kFloat16));
  const std::vector<Rule> again = ParseRules(FormatRules(rules)).value();
  ASSERT_EQ(again.size(), 2);
  EXPECT_EQ(again[0].id, rules[0].id);
  EXPECT_EQ(again[1].id, rules[1].id);
  EXPECT_EQ(again[1].text.source, "t");
  EXPECT_THAT(ParseRules(ShippedRules()), IsOk());
}

TEST(RulesFileTest, SaysWhatIsWrongWithARule) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("action": "allow", "library": "a")", "rule 1: action is 'allow'"},
      {R"("action": "ban")", "a ban needs"},
      {R"("action": "pin", "family": "conv")", "a pin needs"},
      {R"("action": "ban", "tactics": "a/x")", "unknown field 'tactics'"},
      {R"("action": "ban", "tactic": "a/x", "tactic": "a/y")", "given twice"},
      {R"("action": "ban", "tactic": [])", "tactic is empty"},
      {R"("action": "ban", "tactic": "x")", "neither an id"},
      {R"("action": "ban", "dtype": "float33")", "unknown dtype"},
      {R"("action": "ban", "library": "a", "from_version": 3)", "must be text"},
      {R"("action": "ban", "family": "conv", "from_version": "3")", "needs a library"},
      {R"("action": "ban", "library": "a", "from_version": "3", "before_version": "3.0")",
       "no version is from"},
  };
  for (const auto& [members, error] : cases) {
    EXPECT_THAT(ParseRules(RulesJson(absl::StrCat(R"({"reason": "r", )", members, "}"))),
                StatusIs(StatusCode::kInvalidArgument, HasSubstr(error)));
  }
}

TEST(RulesFileTest, RejectsOtherFormats) {
  for (const char* text : {"", "[]", R"({"format": 1})", R"({"format": 2, "rules": []})"}) {
    EXPECT_THAT(ParseRules(text), StatusIs(StatusCode::kInvalidArgument)) << text;
  }
}

TEST(RulesFileTest, LoadingChecksFamiliesAndProblems) {
  const TemporaryFolder folder;
  const auto load = [&](std::string_view condition) {
    const std::string rule = absl::StrCat(R"({"action": "ban", "reason": "r", )", condition, "}");
    return LoadRules(folder.Write("rules.json", RulesJson(rule)), OpRegistry());
  };
  EXPECT_THAT(load(R"("family": "reorder")"), IsOk());
  EXPECT_THAT(load(R"("family": "conv")"),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("unknown family")));
  EXPECT_THAT(load(R"("problem": "conv2d")"),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("neither a whole text")));
  EXPECT_THAT(LoadRules(folder.path() / "missing", OpRegistry()), StatusIs(StatusCode::kNotFound));
}

class ActiveRulesTest : public ::testing::Test {
 protected:
  std::vector<std::string> Tactics() const {
    const std::shared_ptr<const AlgorithmSelector> selector = rules_.selector();
    std::vector<std::string> tactics;
    for (const Rule& rule : selector->rules()) tactics.push_back(rule.text.tactics.front());
    return tactics;
  }

  ReplicatedStore store_{{.name = "rules", .capacity = 8}};
  ActiveRules rules_{{Ban("fixed/x")}, store_};
};

TEST_F(ActiveRulesTest, ListsFixedRulesAndThenAddedOnesOldestFirst) {
  for (const char* tactic : {"c/x", "a/x", "b/x", "a/x"}) {
    ASSERT_THAT(rules_.Add(Pin(tactic)), IsOk());
  }
  EXPECT_THAT(Tactics(), ElementsAre("fixed/x", "c/x", "b/x", "a/x"));
}

TEST_F(ActiveRulesTest, RemovesOnlyAddedRules) {
  const Rule added = rules_.Add(Ban("a/x")).value();
  EXPECT_THAT(rules_.Remove(added.id), IsOk());
  EXPECT_THAT(rules_.Remove(added.id), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(rules_.Remove(Ban("fixed/x").id), StatusIs(StatusCode::kFailedPrecondition));
  EXPECT_THAT(Tactics(), ElementsAre("fixed/x"));
  EXPECT_THAT(store_.List(), IsEmpty());
}

TEST_F(ActiveRulesTest, AppliesAReplicasValidRulesAndLeavesOldSnapshotsAlone) {
  const std::shared_ptr<const AlgorithmSelector> before = rules_.selector();
  int changes = 0;
  const Subscription subscription = rules_.Watch([&] { ++changes; });
  const Rule rule = Ban("a/x");
  store_.Merge({{rule.id, FormatRules({&rule, 1}), 5}, {"damaged", "{", 6}});
  EXPECT_THAT(Tactics(), ElementsAre("fixed/x", "a/x"));
  EXPECT_EQ(changes, 1);
  EXPECT_GT(rules_.generation(), before->generation());
  EXPECT_EQ(before->rules().size(), 1);
}

}  // namespace
}  // namespace opserve
