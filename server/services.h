#ifndef OPSERVE_SERVER_SERVICES_H_
#define OPSERVE_SERVER_SERVICES_H_

#include "server/server_parts.h"
#include "server/service.h"

namespace opserve {

// Each service has a file of its own. `parts` and `rpc` outlive it.
Service MakeBenchService(const ServerParts& parts, const Rpc& rpc);
Service MakeKServeService(const ServerParts& parts, const Rpc& rpc);
Service MakeOpserveService(const ServerParts& parts, const Rpc& rpc);
Service MakeTuningService(const ServerParts& parts, const Rpc& rpc);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SERVICES_H_
