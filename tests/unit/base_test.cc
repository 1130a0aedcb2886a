#include "core/base/host.h"
#include "core/base/lru_cache.h"
#include "core/base/printable.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/memory.h"
#include "tests/unit/support.h"

namespace opserve {
namespace {

TEST(CgroupTest, Version2TakesTheTightestAncestor) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "0::/pod/server\n");
  root.Write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pod/server/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pod/server/memory.max", "1048576\n");
  const CgroupLimits limits = ReadCgroupLimits(root.path());
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(UsableCpus(limits), 1);
  EXPECT_EQ(UsableMemory(limits), 1048576);
}

TEST(CgroupTest, Version1InAContainer) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  const CgroupLimits limits = ReadCgroupLimits(root.path());
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(UsableCpus(limits), 1);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(CgroupTest, NoQuota) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "4:cpu:/\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(ReadCgroupLimits(root.path()).cpus, std::nullopt);
}

TEST(PrintableTest, MakesOneLineOfAscii) {
  EXPECT_EQ(Printable(" bad   byte:\r\n\t'\xC3' or '\x1B'\n"), "bad byte: '?' or '?'");
  EXPECT_EQ(Printable(" \n"), "");
}

TEST(PrintableTest, CutsAtTheSamePlaceWhateverTheSpacing) {
  const std::string rest(298, 'x');
  EXPECT_EQ(Printable("a   " + rest), "a " + rest);
  EXPECT_EQ(Printable("a   " + rest + "y"), "a " + rest + "...");
}

TEST(TextTest, AcceptsOnlyWellFormedUtf8) {
  for (const char* good : {"", "a", "\xC3\xA9", "\xEF\xBB\xBF", "\xF4\x8F\xBF\xBF"}) {
    EXPECT_TRUE(IsUtf8(good)) << Quote(good);
  }
  // A lone continuation, a cut character, an overlong form, a surrogate, and U+110000.
  for (const char* bad : {"\x80", "\xC3", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT(CheckUtf8(bad), StatusIs(StatusCode::kInvalidArgument, HasSubstr("not UTF-8")));
    EXPECT_TRUE(IsUtf8(Quote(bad)));
  }
}

TEST(TextTest, QuoteCutsBetweenCharacters) {
  const std::string start(199, 'x');
  EXPECT_EQ(Quote(start + "\xC3\xA9"), "'" + start + "...'");
}

TEST(TextTest, DecodesWhatAnyEditorSaves) {
  const DecodedText decoded = DecodeText("\xEF\xBB\xBFone\r\ntwo\rthree\n\r\n# caf\xE9");
  EXPECT_EQ(decoded.text, "one\ntwo\nthree\n\n# caf\xE9");
  EXPECT_FALSE(decoded.is_binary);
  EXPECT_EQ(DecodeText("").text, "");
}

TEST(TextTest, FlagsUtf16) {
  EXPECT_TRUE(DecodeText(std::string_view("\xFF\xFEx\0", 4)).is_binary);
  EXPECT_TRUE(DecodeText(std::string_view("\0x", 2)).is_binary);
}

TEST(LruCacheTest, EvictsWhatWasUsedLongestAgo) {
  LruCache<int> cache(250);
  cache.Insert("a", std::make_shared<int>(1), 100);
  cache.Insert("b", std::make_shared<int>(2), 100);
  EXPECT_NE(cache.Find("a"), nullptr);
  cache.Insert("c", std::make_shared<int>(3), 100);
  EXPECT_NE(cache.Find("a"), nullptr);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_EQ(cache.stats().evictions, 1);
}

TEST(HostAllocatorTest, ReclaimsOnlyForWhatCouldFit) {
  HostAllocator allocator(1000);
  Buffer cached = allocator.Allocate(800, "a cache").value();
  allocator.set_reclaimer([&](absl::FunctionRef<bool()> try_again) {
    cached.reset();
    return try_again();
  });
  EXPECT_THAT(allocator.Allocate(1001, "too much"),
              StatusIs(StatusCode::kResourceExhausted, HasSubstr("--max-memory")));
  EXPECT_EQ(allocator.used_bytes(), 800);
  EXPECT_THAT(allocator.Allocate(500, "a tensor"), IsOk());
  EXPECT_EQ(allocator.used_bytes(), 0);
}

TEST(HostAllocatorTest, CountsReservationsAndUntrackedMemory) {
  HostAllocator allocator(1000);
  Reservation reserved = allocator.Reserve(300, "a message").value();
  allocator.set_untracked_bytes(600);
  EXPECT_EQ(allocator.free_bytes(), 100);
  EXPECT_THAT(allocator.Allocate(101, "a tensor"),
              StatusIs(StatusCode::kResourceExhausted, HasSubstr("900 bytes is in use")));
  const Reservation taken = allocator.ReserveUnchecked(200);
  EXPECT_EQ(allocator.used_bytes(), 1100);
  EXPECT_EQ(allocator.free_bytes(), 0);
  reserved.reset();
  EXPECT_THAT(allocator.Allocate(200, "a tensor"), IsOk());
  allocator.set_system_limit_bytes(250);
  EXPECT_THAT(allocator.Allocate(51, "a tensor"),
              StatusIs(StatusCode::kResourceExhausted, HasSubstr("the machine has no")));
}

}  // namespace
}  // namespace opserve
