#ifndef OPSERVE_SERVER_GRPC_GRPC_CALL_H_
#define OPSERVE_SERVER_GRPC_GRPC_CALL_H_

#include <grpcpp/generic/callback_generic_service.h>

#include <cstdint>

#include "server/api/service.h"

namespace opserve {

class CallThreads;
class ReadQueue;
class TransferMonitor;

// What all calls share.
struct CallResources {
  const CallInterceptor& rpc;
  CallThreads& threads;
  HostAllocator& allocator;
  TransferMonitor& transfers;
  ReadQueue& reads;
  uint64_t max_message_bytes;
};

using RawReactor = grpc::ServerGenericBidiReactor;

// Serves a call whose headers have arrived. It is authenticated, waits for its turn and is read
// without a thread, and only then does `handle` get one. The reactor deletes itself at the end.
RawReactor* StartCall(const Method& method, const Service::Handler& handle,
                      const CallResources& resources, grpc::CallbackServerContext& context);

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_CALL_H_
