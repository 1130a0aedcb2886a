#ifndef OPSERVE_SERVER_CALL_CALL_IDS_H_
#define OPSERVE_SERVER_CALL_CALL_IDS_H_

#include <string>
#include <string_view>

namespace opserve {

// The ids that link a call's log lines to the caller's logs and traces.
struct CallIds {
  std::string request;
  // From the W3C trace context, and empty without a valid one.
  std::string_view trace;
  std::string_view parent;
  bool sampled = false;
};

// 16 hexadecimal digits that no other call or process is likely to get. They are no secret.
std::string FreshId();

// Takes the values of the two headers. The result points into `traceparent`. A request id that is
// missing, or is not 1 to 128 printable ASCII characters, is replaced by a fresh one.
CallIds MakeCallIds(std::string_view request_id, std::string_view traceparent);

}  // namespace opserve

#endif  // OPSERVE_SERVER_CALL_CALL_IDS_H_
