// Merging, pruning, evicting, saving and exporting invented cache entries.

#include "core/autotune/cache/tuning_cache.h"

#include <algorithm>
#include <random>

#include "core/autotune/cache/cache_export.h"
#include "core/autotune/cache/entry_table.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

using ::testing::IsEmpty;

constexpr char kDevice[] = "cpu";
constexpr int kSeeds = 100;

CacheEntry MakeEntry(std::string problem, std::vector<Measurement> measurements,
                     uint64_t edition = 0) {
  return {.device = kDevice,
          .problem = std::move(problem),
          .family = "conv",
          .measurements = std::move(measurements),
          .edition = edition};
}

std::string Print(const std::vector<Measurement>& measurements) {
  std::string text;
  for (const Measurement& m : measurements) {
    absl::StrAppend(&text, m.tactic, "@", m.version, " ", m.seconds, " ", m.spread, " ",
                    m.scratch_bytes, " ", m.failure, ";");
  }
  return text;
}

std::string Export(TuningCache& cache) {
  std::string text;
  const auto append = [&](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  };
  EXPECT_THAT(ExportCache(cache, {}, append), IsOk());
  return text;
}

// Feeds the text in pieces that end in the middle of lines.
absl::StatusOr<ImportCounts> Import(std::string_view text, TuningCache& cache) {
  CacheImport import(cache);
  for (size_t i = 0; i < text.size(); i += 7) ABSL_RETURN_IF_ERROR(import.Feed(text.substr(i, 7)));
  return import.Finish();
}

MergeCounts MergeFromReplica(const std::vector<CacheEntry>& entries, TuningCache& cache) {
  MergeCounts counts;
  for (const CacheEntry& entry : entries) {
    cache.entries().Merge(entry, EntryTable::Source::kReplica, counts);
  }
  return counts;
}

// Every value has a small range, so that equal keys and tied times are common.
std::vector<CacheEntry> RandomEntries(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::vector<CacheEntry> entries;
  for (int i = 0; i < 16; ++i) {
    std::vector<Measurement> measurements(below(5));
    for (Measurement& m : measurements) {
      m = {.tactic = absl::StrCat("lib/", below(3)),
           .version = absl::StrCat(below(2)),
           .seconds = 1.0 + below(2),
           .spread = 0.5 * below(2),
           .scratch_bytes = below(2),
           .failure = below(4) == 0 ? absl::StrCat("fault ", below(2)) : ""};
    }
    const int problem = below(3);
    entries.push_back(MakeEntry(absl::StrCat("p", problem), std::move(measurements), below(3)));
  }
  return entries;
}

TEST(CacheMergeTest, TheFasterTimeWinsAndAFailureBeatsAnyTime) {
  std::vector<Measurement> known = {{"a", "1", 2}};
  EXPECT_FALSE(MergeMeasurements({{"a", "1", 3}}, known));
  EXPECT_TRUE(MergeMeasurements({{"a", "1", 1}}, known));
  EXPECT_EQ(known[0].seconds, 1);
  EXPECT_TRUE(MergeMeasurements({{"a", "1", 9, 0, 0, "wrong"}}, known));
  EXPECT_FALSE(MergeMeasurements({{"a", "1", 0.1}}, known));
  EXPECT_EQ(Print(known), Print({{"a", "1", 9, 0, 0, "wrong"}}));
}

TEST(CacheMergeTest, KeepsTacticsAndVersionsApartAndSorted) {
  std::vector<Measurement> known;
  MergeMeasurements({{"b", "1", 1}, {"a", "2", 2}, {"a", "1", 3}}, known);
  EXPECT_EQ(Print(known), Print({{"a", "1", 3}, {"a", "2", 2}, {"b", "1", 1}}));
}

TEST(CacheMergeTest, ReplicasConvergeInAnyOrderAndRepeatsChangeNothing) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 random(seed);
    std::vector<CacheEntry> entries = RandomEntries(random);
    TuningCache expected({}, {kDevice});
    MergeFromReplica(entries, expected);

    // The other order also passes half of the entries through a third replica.
    std::ranges::shuffle(entries, random);
    const auto middle = entries.begin() + std::ssize(entries) / 2;
    TuningCache relay({}, {kDevice});
    TuningCache actual({}, {kDevice});
    MergeFromReplica({entries.begin(), middle}, relay);
    MergeFromReplica({middle, entries.end()}, actual);
    for (const CacheEntry& entry : entries) {
      if (const auto merged = relay.Get(entry.id())) MergeFromReplica({*merged}, actual);
    }
    for (const CacheEntry& entry : entries) {
      const std::optional<CacheEntry> want = expected.Get(entry.id());
      const std::optional<CacheEntry> got = actual.Get(entry.id());
      if (!want || !got) FAIL() << "an entry was lost";
      ASSERT_EQ(got->edition, want->edition);
      ASSERT_EQ(Print(got->measurements), Print(want->measurements));
    }
    ASSERT_EQ(actual.Stats().bytes, expected.Stats().bytes);

    const uint64_t generation = actual.generation();
    ASSERT_EQ(MergeFromReplica(entries, actual).unchanged, entries.size());
    ASSERT_EQ(actual.generation(), generation);
  }
}

TEST(CacheMergeTest, ImportsConvergeInAnyOrderAndRepeatsChangeNothing) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 random(seed);
    std::vector<CacheEntry> entries = RandomEntries(random);
    TuningCache expected({}, {kDevice});
    expected.Import(entries);
    std::ranges::shuffle(entries, random);
    TuningCache actual({}, {kDevice});
    actual.Import(entries);
    ASSERT_EQ(actual.Import(entries).unchanged, entries.size());
    ASSERT_EQ(Export(actual), Export(expected));
  }
}

TEST(CacheMergeTest, DocumentsConvergeInAnyOrderAndRepeatsChangeNothing) {
  const auto print = [](const ReplicatedStore& store) {
    std::string text;
    for (const Document& d : store.All()) absl::StrAppend(&text, d.key, d.value, d.stamp, ";");
    return text;
  };
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 random(seed);
    std::vector<Document> writes(16);
    for (Document& write : writes) {
      write = {absl::StrCat("k", random() % 3), std::string(random() % 3, 'v'),
               static_cast<int64_t>(random() % 4)};
    }
    ReplicatedStore expected({.capacity = 8});
    expected.Merge(writes);
    std::ranges::shuffle(writes, random);
    ReplicatedStore actual({.capacity = 8});
    actual.Merge(writes);
    ASSERT_EQ(actual.Merge(writes), 0);
    ASSERT_EQ(print(actual), print(expected));
  }
}

TEST(CacheMergeTest, ARemovedDocumentDoesNotComeBackFromAnOlderCopy) {
  ReplicatedStore store({.capacity = 8});
  ASSERT_THAT(store.Put("key", "value"), IsOk());
  const std::vector<Document> older = store.All();
  EXPECT_TRUE(store.Remove("key"));
  EXPECT_EQ(store.Merge(older), 0);
  EXPECT_THAT(store.List(), IsEmpty());
}

TEST(CacheMergeTest, APrunedEntryComesBackFromAnImportButNotFromAReplica) {
  TuningCache cache({}, {kDevice});
  cache.entries().MarkUnshared(kDevice);
  const CacheEntry entry = MakeEntry("p", {{"a", "1", 1}});
  cache.Import({entry});
  ASSERT_THAT(cache.Clear(), IsOkAndHolds(1));
  EXPECT_EQ(MergeFromReplica({entry}, cache).unchanged, 1);
  EXPECT_THAT(cache.Find(kDevice, "p").measurements, IsEmpty());
  EXPECT_EQ(cache.Import({entry}).added, 1);
}

TEST(CacheMergeTest, SendsAnEntryBackOnlyIfTheReplicasCopyIsWorse) {
  TuningCache cache({}, {kDevice});
  cache.entries().MarkUnshared(kDevice);
  const CacheEntry fast = MakeEntry("p", {{"a", "1", 1}});
  MergeFromReplica({fast}, cache);
  EXPECT_THAT(cache.entries().dirty().TakeUnshared(10), IsEmpty());
  MergeFromReplica({MakeEntry("p", {{"a", "1", 2}})}, cache);
  EXPECT_THAT(cache.entries().dirty().TakeUnshared(10), ElementsAre(fast.id()));
}

TEST(TuningCacheTest, PrunesOneVersionAndReportsOnlyThatEntryAsChanged) {
  TuningCache cache({}, {kDevice});
  cache.Import({MakeEntry("p", {{"a", "1", 1}, {"a", "2", 2}}), MakeEntry("q", {{"a", "2", 3}})});
  const uint64_t generation = cache.generation();
  EXPECT_THAT(cache.Prune({.version = "1"}), IsOkAndHolds(1));
  EXPECT_EQ(Print(cache.Find(kDevice, "p").measurements), Print({{"a", "2", 2}}));
  EXPECT_TRUE(cache.ChangedSince(generation, std::array{EntryIdOf(kDevice, "p")}));
  EXPECT_FALSE(cache.ChangedSince(generation, std::array{EntryIdOf(kDevice, "q")}));
}

TEST(TuningCacheTest, EvictsUnusedEntriesFirst) {
  const auto numbered = [](int i) { return MakeEntry(absl::StrCat("p", i), {{"a", "1", 1}}); };
  const uint64_t limit = 5 * numbered(0).bytes();
  TuningCache cache({.max_bytes = limit}, {kDevice});
  cache.Import({numbered(0)});
  cache.Use(std::array{numbered(0).id()});
  for (int i = 1; i < 10; ++i) cache.Import({numbered(i)});
  EXPECT_LE(cache.Stats().bytes, limit);
  EXPECT_EQ(cache.Find(kDevice, "p0").measurements.size(), 1);
  EXPECT_TRUE(cache.Find(kDevice, "p1").evicted);
  EXPECT_EQ(cache.Find(kDevice, "p9").measurements.size(), 1);
}

TEST(TuningCacheTest, SurvivesARestartAndStaysUnchangedWhenReadOnly) {
  const TemporaryFolder folder;
  std::string saved;
  {
    TuningCache cache({.folder = folder.path()}, {kDevice});
    cache.Add({{kDevice, "p", "conv", {"a", "1", 0.1, 0.01, 64}}}, 0);
    ASSERT_THAT(cache.rules().Put("key", "value"), IsOk());
    saved = Export(cache);
  }
  TuningCache cache({.folder = folder.path(), .read_only = true}, {kDevice});
  cache.Add({{kDevice, "q", "conv", {"a", "1", 1}}}, 0);
  EXPECT_THAT(cache.Clear(), StatusIs(StatusCode::kFailedPrecondition));
  EXPECT_EQ(Export(cache), saved);
}

TEST(TuningCacheTest, ImportsAnExportWhollyOrNotAtAll) {
  TuningCache source({}, {kDevice});
  source.Import({MakeEntry("p", {{"first", "1", 1}}), MakeEntry("q", {{"second", "1", 2}})});
  const std::string text = Export(source);
  std::string altered = text;
  altered[altered.find(R"("second")") + 1] = 'S';

  TuningCache cache({}, {kDevice});
  EXPECT_THAT(Import(altered, cache),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("line 3: checksum")));
  EXPECT_THAT(Import(text.substr(0, text.rfind('{')), cache),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("cut short")));
  EXPECT_THAT(cache.Select(), IsEmpty());
  EXPECT_EQ(Import(text, cache).value().entries.added, 2);
  EXPECT_EQ(Export(cache), text);
}

}  // namespace
}  // namespace opserve
