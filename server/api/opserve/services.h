#ifndef OPSERVE_SERVER_API_OPSERVE_SERVICES_H_
#define OPSERVE_SERVER_API_OPSERVE_SERVICES_H_

#include "server/api/server_parts.h"
#include "server/api/service.h"

namespace opserve {

// Each service has a file of its own. `parts` and `rpc` outlive it.
Service MakeBenchService(const ServerParts& parts, const CallInterceptor& rpc);
Service MakeKServeService(const ServerParts& parts, const CallInterceptor& rpc);
Service MakeOpserveService(const ServerParts& parts, const CallInterceptor& rpc);
Service MakeTuningService(const ServerParts& parts, const CallInterceptor& rpc);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_SERVICES_H_
