#include "core/autotune/sharing/shared_store.h"

#include <algorithm>
#include <iterator>
#include <random>

#include "absl/strings/numbers.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

// The format's version is in every key, so releases that differ in it can use one store.
constexpr std::string_view kPrefix = "opserve:1:";

// A table is a hash of values, and a sorted set that ranks their fields by when they were written.
// A store that evicts keys may lose either, and then both count as lost.
constexpr const char* kRead = R"(
local values, order = KEYS[1], KEYS[2]
local last = redis.call('ZREVRANGE', order, 0, 0, 'WITHSCORES')[2]
local epoch = last and redis.call('HGET', values, '#epoch') or ''
local position, restarted = ARGV[2], 0
if epoch ~= ARGV[1] or tonumber(last or 0) < tonumber(position) then position, restarted = '0', 1 end
local reply, bytes = {epoch, restarted, position, 0}, 0
if epoch == '' then return reply end
local changes = redis.call('ZRANGEBYSCORE', order, '(' .. position, '+inf', 'WITHSCORES', 'LIMIT', 0, 256)
for i = 1, #changes, 2 do
  local field = changes[i]
  local text = redis.call('HSTRLEN', values, field) <= 4194304 and redis.call('HGET', values, field) or ''
  reply[3], reply[#reply + 1], reply[#reply + 2] = changes[i + 1], field, text
  bytes = bytes + #text
  if bytes > 1048576 then break end
end
if #changes > 0 and reply[3] ~= last then reply[4] = 1 end
return reply)";

constexpr const char* kWrite = R"(
local values, order = KEYS[1], KEYS[2]
if redis.call('EXISTS', order) == 0 or redis.call('HEXISTS', values, '#epoch') == 0 then
  redis.call('DEL', values, order)
  redis.call('HSET', values, '#epoch', ARGV[1])
end
local position = tonumber(redis.call('ZREVRANGE', order, 0, 0, 'WITHSCORES')[2] or 0)
local bytes = tonumber(redis.call('HGET', values, '#bytes')) or 0
for i = 3, #ARGV, 2 do
  position = position + 1
  bytes = bytes + #ARGV[i + 1] - redis.call('HSTRLEN', values, ARGV[i])
  redis.call('HSET', values, ARGV[i], ARGV[i + 1])
  redis.call('ZADD', order, position, ARGV[i])
end
while bytes > tonumber(ARGV[2]) and redis.call('ZCARD', order) > 1 do
  local oldest = redis.call('ZPOPMIN', order)[1]
  bytes = bytes - redis.call('HSTRLEN', values, oldest)
  redis.call('HDEL', values, oldest)
end
redis.call('HSET', values, '#bytes', bytes)
return redis.call('HGET', values, '#epoch'))";

constexpr const char* kClaim = R"(
local holder = redis.call('GET', KEYS[1])
local won = not holder or holder == ARGV[1] or redis.call('PTTL', KEYS[1]) < 0
if won then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
local fits = redis.call('HSTRLEN', KEYS[2], ARGV[3]) <= 4194304
return {won and 1 or 0, fits and redis.call('HGET', KEYS[2], ARGV[3]) or ''})";

constexpr const char* kRelease = R"(
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return 0)";

std::string ValuesKey(const std::string& table) { return absl::StrCat(kPrefix, table, ":values"); }
std::string OrderKey(const std::string& table) { return absl::StrCat(kPrefix, table, ":order"); }

std::string LeaseKey(const std::string& table, const std::string& field) {
  return absl::StrCat(kPrefix, table, ":lease:", field);
}

absl::Status Unexpected() { return absl::DataLossError("its answer has an unexpected form"); }

}  // namespace

std::string RandomName() {
  std::random_device source;
  std::string name;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&name, absl::Hex(source(), absl::kZeroPad8));
  return name;
}

absl::StatusOr<std::vector<std::string>> SharedStore::Run(const char* script,
                                                          const std::vector<std::string>& keys,
                                                          std::vector<std::string> arguments) {
  std::vector<std::string> command = {"EVAL", script, absl::StrCat(keys.size())};
  command.insert(command.end(), keys.begin(), keys.end());
  std::ranges::move(arguments, std::back_inserter(command));
  const Stopwatch watch;
  absl::StatusOr<std::vector<std::string>> reply = connection_.Call(command);
  latency_ = std::min(watch.seconds(), latency_.value_or(watch.seconds()));
  return reply;
}

absl::StatusOr<SharedStore::Changes> SharedStore::Read(SharedTable& table) {
  constexpr size_t kHeadItems = 4;
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> reply,
                        Run(kRead, {ValuesKey(table.name), OrderKey(table.name)},
                            {table.epoch, absl::StrCat(table.position)}));
  if (reply.size() < kHeadItems || reply.size() % 2 != 0 ||
      !absl::SimpleAtoi(reply[2], &table.position)) {
    return Unexpected();
  }
  table.epoch = reply[0];
  Changes changes{.restarted = reply[1] == "1", .more = reply[3] == "1"};
  for (size_t i = kHeadItems; i < reply.size(); i += 2) {
    changes.values.push_back({std::move(reply[i]), std::move(reply[i + 1])});
  }
  return changes;
}

absl::Status SharedStore::Write(SharedTable& table, std::vector<SharedValue> values) {
  if (values.empty()) return absl::OkStatus();
  std::vector<std::string> arguments = {RandomName(), absl::StrCat(table.max_bytes)};
  for (SharedValue& value : values) {
    arguments.push_back(std::move(value.field));
    arguments.push_back(std::move(value.text));
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<std::string> reply,
      Run(kWrite, {ValuesKey(table.name), OrderKey(table.name)}, std::move(arguments)));
  if (reply.size() != 1) return Unexpected();
  // Remember the epoch, so that the next read notices if the table is lost before then.
  if (table.epoch.empty()) table.epoch = reply[0];
  return absl::OkStatus();
}

absl::StatusOr<SharedStore::ClaimResult> SharedStore::Claim(const std::string& table,
                                                            const std::string& field,
                                                            double seconds) {
  const std::string milliseconds = absl::StrCat(static_cast<int64_t>(seconds * 1000));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<std::string> reply,
      Run(kClaim, {LeaseKey(table, field), ValuesKey(table)}, {owner_, milliseconds, field}));
  if (reply.size() != 2) return Unexpected();
  return ClaimResult{reply[0] == "1", std::move(reply[1])};
}

absl::Status SharedStore::Release(const std::string& table, const std::string& field) {
  return Run(kRelease, {LeaseKey(table, field)}, {owner_}).status();
}

}  // namespace opserve
