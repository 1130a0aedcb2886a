#ifndef OPSERVE_SERVER_CALL_CALL_H_
#define OPSERVE_SERVER_CALL_CALL_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/tensor/memory.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace opserve {

struct CallIds;
struct RunControl;

// One call in progress, as a service sees it, whichever transport carries it. One thread at a time
// may read, and one may write. The rest is thread-safe.
class Call {
 public:
  // Whether a response shares the bytes of its tensors, which count toward --max-memory already.
  enum class Tensors : uint8_t { kCopied, kShared };

  virtual ~Call() = default;

  // Returns an empty string if the caller did not send the header.
  virtual std::string_view Header(std::string_view key) const = 0;
  virtual const CallIds& ids() const = 0;
  virtual const std::string& peer() const = 0;
  virtual std::vector<std::string> CertificateSubjects() const = 0;
  virtual std::chrono::system_clock::time_point deadline() const = 0;
  // Carries the call's deadline, and is cancelled when the client disconnects.
  virtual RunControl& control() = 0;

  virtual void AddTrailer(const std::string& key, const std::string& value) = 0;

  // Returns false at the end of the stream, or once any message has been refused. `reservation`
  // counts the message toward --max-memory.
  virtual bool Read(google::protobuf::Message& message, Reservation& reservation) = 0;

  // Returns false once the client has gone.
  virtual bool Write(const google::protobuf::Message& message) = 0;

  // Sets the only response, which is sent with the status if that is OK.
  virtual void Respond(const google::protobuf::Message& message, Tensors tensors) = 0;

  // Makes reads fail from now on, including one that is waiting.
  virtual void StopReading(const absl::Status& reason) = 0;

  // OK, or why a message could not be read or written.
  virtual absl::Status failure() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_CALL_CALL_H_
