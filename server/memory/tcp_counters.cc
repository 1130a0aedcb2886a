#include "server/memory/tcp_counters.h"

#include <arpa/inet.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace opserve {

std::string PeerOf(int descriptor) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
  const auto name = [](int family, const void* host, uint16_t port) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(family, host, text.data(), text.size());
    return family == AF_INET ? absl::StrCat("ipv4:", text.data(), ":", ntohs(port))
                             : absl::StrCat("ipv6:%5B", text.data(), "%5D:", ntohs(port));
  };
  if (address.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
    return name(AF_INET, &v4.sin_addr, v4.sin_port);
  }
  if (address.ss_family != AF_INET6) return "";
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
  return IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)
             ? name(AF_INET, &v6.sin6_addr.s6_addr32[3], v6.sin6_port)
             : name(AF_INET6, &v6.sin6_addr, v6.sin6_port);
}

std::optional<ByteCounts> TcpCounters::Read(const std::string& peer) {
  if (!peer.starts_with("ipv")) return std::nullopt;
  if (const std::optional<ByteCounts> counts = ReadKnown(peer)) return counts;
  FindSockets();
  return ReadKnown(peer);
}

std::optional<ByteCounts> TcpCounters::ReadKnown(const std::string& peer) const {
  const auto found = sockets_.find(peer);
  // The descriptor may have been closed and used again.
  if (found == sockets_.end() || PeerOf(found->second) != peer) return std::nullopt;
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (getsockopt(found->second, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  return ByteCounts{info.tcpi_bytes_received, info.tcpi_bytes_acked};
}

void TcpCounters::FindSockets() {
  sockets_.clear();
  std::error_code error;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; file != end;
       file.increment(error)) {
    if (int descriptor = 0; absl::SimpleAtoi(file->path().filename().native(), &descriptor)) {
      sockets_[PeerOf(descriptor)] = descriptor;
    }
  }
}

}  // namespace opserve
