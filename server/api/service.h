#ifndef OPSERVE_SERVER_API_SERVICE_H_
#define OPSERVE_SERVER_API_SERVICE_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/runtime/request.h"
#include "server/api/call_interceptor.h"
#include "server/call/call.h"

namespace opserve {

// Describes one method of a service to the transport.
struct Method {
  // How the transport reads the method's request messages.
  enum class Requests : uint8_t {
    kSmall,      // The first is read at once.
    kLarge,      // The first waits in the ReadQueue.
    kInference,  // Likewise, and a lone one is served on the thread that has read it.
    kStream,     // Each waits there, and the client may take any time to send it.
  };

  std::string_view name;  // A literal, which no other service has.
  Access access;
  Requests requests = Requests::kSmall;
  Call::Tensors tensors = Call::Tensors::kCopied;
};

// The methods of a service in a .proto file, each with its handler. It is filled at start-up and
// then only read. Handlers are called on many threads at once, and may block.
class Service {
 public:
  using Handler = std::function<absl::Status(Call&)>;

  explicit Service(std::string full_name) : full_name_(std::move(full_name)) {}

  // `handle` reads and writes the messages itself.
  void AddStream(Method method, Handler handle) {
    methods_.emplace_back(method, std::move(handle));
  }

  // `handle` takes the request, the response and the call. A probe's request is not even read.
  template <typename Request, typename Response, typename Handle>
  void AddUnary(Method method, const Handle& handle) {
    AddStream(method, [=](Call& call) -> absl::Status {
      Response response;
      {
        Reservation reservation;
        Request request;
        if (method.access != Access::kPublic && !call.Read(request, reservation)) {
          return NoRequest();
        }
        ABSL_RETURN_IF_ERROR(handle(request, response, call));
      }
      call.Respond(response, method.tensors);
      return absl::OkStatus();
    });
  }

  // `handle` takes the request, a function that writes a response, and the call.
  template <typename Request, typename Handle>
  void AddServerStream(Method method, const Handle& handle) {
    AddStream(method, [=](Call& call) -> absl::Status {
      Reservation reservation;
      Request request;
      if (!call.Read(request, reservation)) return NoRequest();
      return handle(request, [&](const auto& part) { return call.Write(part); }, call);
    });
  }

  // `handle` takes a function that reads a request, the response and the call. It may keep the
  // first request and the latest.
  template <typename Response, typename Handle>
  void AddClientStream(Method method, const Handle& handle) {
    AddStream(method, [=](Call& call) -> absl::Status {
      Reservation first;
      Reservation latest;
      bool begun = false;
      const auto read = [&](auto& part) {
        return call.Read(part, std::exchange(begun, true) ? latest : first);
      };
      Response response;
      ABSL_RETURN_IF_ERROR(handle(read, response, call));
      call.Respond(response, method.tensors);
      return absl::OkStatus();
    });
  }

  const std::string& full_name() const { return full_name_; }
  const std::vector<std::pair<Method, Handler>>& methods() const { return methods_; }

 private:
  static absl::Status NoRequest() { return InvalidArgument("the call ended without a request"); }

  std::string full_name_;
  std::vector<std::pair<Method, Handler>> methods_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_SERVICE_H_
