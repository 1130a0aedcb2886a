#include "client/cpp/replicas.h"

#include <grpcpp/create_channel.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace opserve::client {
namespace {

constexpr auto kLookupPeriod = std::chrono::seconds(5);
constexpr auto kLookupTimeout = std::chrono::seconds(5);
constexpr auto kMaxLookupAge = std::chrono::seconds(30);

std::vector<std::string> SplitList(const std::string& text) {
  std::vector<std::string> parts;
  for (const std::string_view padded : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::string_view part = absl::StripAsciiWhitespace(padded);
    if (std::ranges::find(parts, part) == parts.end()) parts.emplace_back(part);
  }
  return parts;
}

std::vector<std::string> SplitAddresses(const std::string& text) {
  std::vector<std::string> parts = SplitList(text);
  // A path may hold commas, and so may gRPC's own lists.
  const auto has_colon = [](const std::string& part) { return absl::StrContains(part, ':'); };
  if (parts.empty() || text.starts_with("ipv4:") || text.starts_with("ipv6:") ||
      !std::ranges::all_of(parts, has_colon)) {
    return {text};
  }
  return parts;
}

// Both empty unless the address is NAME:PORT.
std::pair<std::string, std::string> HostAndPort(std::string_view address) {
  if (absl::ConsumePrefix(&address, "dns:")) absl::ConsumePrefix(&address, "///");
  std::pair<std::string, std::string> parts = absl::StrSplit(address, absl::MaxSplits(':', 1));
  const auto& [host, port] = parts;
  const bool is_name = host.find_first_not_of("0123456789.") != host.npos &&
                       host.find_first_of("/[") == host.npos && host != "localhost" &&
                       host != "unix" && host != "unix-abstract";
  if (is_name && !port.empty() && std::ranges::all_of(port, absl::ascii_isdigit)) return parts;
  return {};
}

std::vector<std::string> ResolveDns(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    std::array<char, NI_MAXHOST> number{};
    if (getnameinfo(found->ai_addr, found->ai_addrlen, number.data(), number.size(), nullptr, 0,
                    NI_NUMERICHOST) != 0) {
      continue;
    }
    addresses.push_back(found->ai_family == AF_INET6 ? absl::StrCat("[", number.data(), "]:", port)
                                                     : absl::StrCat(number.data(), ":", port));
  }
  return addresses;
}

// gRPC would match no_proxy against the resolved address, but users list the host's name there.
bool IsProxied(const std::string& host) {
  std::string exempt = GetEnv("no_grpc_proxy");
  if (exempt.empty()) exempt = GetEnv("no_proxy");
  return std::ranges::none_of(SplitList(exempt),
                              [&](const std::string& suffix) { return host.ends_with(suffix); });
}

grpc::ChannelArguments ArgumentsFor(bool check_health) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Reconnect quickly to a restarted server, and share no backoff state with other channels.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (!check_health) return arguments;
  // gRPC checks health only under this policy. Calls to an unhealthy replica then fail unsent.
  arguments.SetServiceConfigJSON(
      R"({"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}})");
  // These bound the wait for a host that is gone, when connecting and when connected.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 10000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

}  // namespace

// The round robin starts at random, or clients that make one call each would all pick one replica.
Replicas::Replicas(const std::string& addresses, const Credentials& credentials,
                   const ClientOptions& options)
    : credentials_(credentials), resolve_(options.resolve), next_index_(std::random_device()()) {
  const std::vector<std::string> parts = SplitAddresses(addresses);
  several_ = parts.size() > 1;
  for (const std::string& address : parts) {
    auto [host, port] = HostAndPort(address);
    if (!host.empty()) next_lookup_ = Clock::now();
    Entry entry{address, std::move(host), std::move(port), {}, several_};
    entry.replicas[address] = Connect(entry, address);
    entries_.push_back(std::move(entry));
  }
}

std::shared_ptr<Replica> Replicas::Connect(const Entry& entry, const std::string& address) {
  grpc::ChannelArguments arguments = ArgumentsFor(entry.check_health);
  std::string authority = credentials_.server_name();
  if (address != entry.address) {
    if (authority.empty()) authority = entry.host + ":" + entry.port;
    if (!IsProxied(entry.host)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  if (!authority.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority);
  auto replica = std::make_shared<Replica>();
  replica->id = next_id_++;
  replica->address = address;
  replica->channel = grpc::CreateCustomChannel(address, credentials_.for_channel(), arguments);
  return replica;
}

void Replicas::Refresh(Clock::time_point deadline) {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  if (now < next_lookup_) return;
  if (!std::exchange(looking_, true)) lookup_ = std::jthread([this] { LookUp(); });
  looked_up_.wait_until(lock, std::min(deadline, now + kLookupTimeout),
                        [&] { return last_lookup_ >= now - kMaxLookupAge; });
}

void Replicas::LookUp() {
  for (Entry& entry : entries_) {
    if (entry.host.empty()) continue;
    std::map<std::string, std::shared_ptr<Replica>> found;
    const auto addresses =
        resolve_ ? resolve_(entry.host, entry.port) : ResolveDns(entry.host, entry.port);
    for (const std::string& address : addresses) found.emplace(address, nullptr);
    // While the name server fails, the replicas that it last named may still serve.
    if (found.empty()) continue;
    const std::scoped_lock lock(mutex_);
    if (found.size() > 1) several_ = true;
    if (std::exchange(entry.check_health, several_.load()) != several_) entry.replicas.clear();
    for (auto& [address, replica] : found) {
      // If DNS gives a single server, connect by name and let gRPC resolve it.
      const bool by_name = !several_ && !resolve_;
      const auto known = entry.replicas.find(address);
      replica = known != entry.replicas.end() ? known->second
                                              : Connect(entry, by_name ? entry.address : address);
    }
    entry.replicas = std::move(found);
  }
  const std::scoped_lock lock(mutex_);
  looking_ = false;
  last_lookup_ = Clock::now();
  next_lookup_ = last_lookup_ + kLookupPeriod;
  looked_up_.notify_all();
}

Replicas::List Replicas::All() const {
  List all;
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    for (const auto& [address, replica] : entry.replicas) all.push_back(replica);
  }
  return all;
}

Replicas::List Replicas::InCallOrder() {
  List all = All();
  if (all.size() == 1) return all;
  const Clock::time_point now = Clock::now();
  List ready;
  List in_backoff;
  for (auto& replica : all) {
    List& group = replica->backoff_until.load() <= now ? ready : in_backoff;
    group.push_back(std::move(replica));
  }
  if (!ready.empty()) std::ranges::rotate(ready, ready.begin() + next_index_++ % ready.size());
  ready.insert(ready.end(), in_backoff.begin(), in_backoff.end());
  return ready;
}

void Replicas::BackOff(Replica& replica) {
  replica.backoff_until = Clock::now() + kBackoffTime;
  const std::scoped_lock lock(mutex_);
  if (next_lookup_ == Clock::time_point::max()) return;
  next_lookup_ = std::min(next_lookup_, last_lookup_ + 2 * kBackoffTime);
}

}  // namespace opserve::client
