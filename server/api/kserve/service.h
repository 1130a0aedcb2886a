#ifndef OPSERVE_SERVER_API_KSERVE_SERVICE_H_
#define OPSERVE_SERVER_API_KSERVE_SERVICE_H_

#include "server/api/server_parts.h"
#include "server/api/service.h"

namespace opserve::kserve {

// KServe's v2 inference protocol, with Triton's extensions.
Service MakeService(const ServerParts& parts);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_SERVICE_H_
