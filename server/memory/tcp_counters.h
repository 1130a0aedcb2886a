#ifndef OPSERVE_SERVER_MEMORY_TCP_COUNTERS_H_
#define OPSERVE_SERVER_MEMORY_TCP_COUNTERS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace opserve {

// The other end of a socket, in the form of Call::peer. Empty unless it is a connected IP socket.
std::string PeerOf(int descriptor);

// What a connection has carried since it was opened.
struct ByteCounts {
  uint64_t received = 0;
  uint64_t delivered = 0;  // Sent, and acknowledged by the peer.
};

// Reads the kernel's byte counts for this process's TCP connections. A transport reports a message
// only when it is complete, so these counts are the only sign of progress. One thread at a time may
// call it.
class TcpCounters {
 public:
  // `peer` has the form of Call::peer, such as "ipv4:10.0.3.7:51544". Returns nothing for a Unix
  // socket or a closed connection.
  std::optional<ByteCounts> Read(const std::string& peer);

 private:
  std::optional<ByteCounts> ReadKnown(const std::string& peer) const;
  void FindSockets();

  absl::flat_hash_map<std::string, int> sockets_;  // By peer.
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MEMORY_TCP_COUNTERS_H_
