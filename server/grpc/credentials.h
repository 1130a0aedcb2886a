#ifndef OPSERVE_SERVER_GRPC_CREDENTIALS_H_
#define OPSERVE_SERVER_GRPC_CREDENTIALS_H_

#include <grpcpp/security/server_credentials.h>

#include "server/auth/tls_files.h"

namespace opserve {

// Credentials that give each new connection the latest valid contents of `tls`, or insecure ones if
// it is null. gRPC's own file watcher is not used, because its errors are vague and it accepts a
// certificate whose key has not been written yet.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeServerCredentials(TlsFiles* tls);

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_CREDENTIALS_H_
