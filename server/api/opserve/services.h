#ifndef OPSERVE_SERVER_API_OPSERVE_SERVICES_H_
#define OPSERVE_SERVER_API_OPSERVE_SERVICES_H_

#include "server/api/server_parts.h"
#include "server/api/service.h"

namespace opserve {

// The services of proto/opserve/v1, each defined in a file of its own.
Service MakeOpserveService(const ServerParts& parts);
Service MakeTuningService(const ServerParts& parts);
Service MakeBenchService(const ServerParts& parts);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_SERVICES_H_
