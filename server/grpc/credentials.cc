#include "server/grpc/credentials.h"

#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>

namespace opserve {

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeServerCredentials(TlsFiles* tls) {
  namespace api = grpc::experimental;
  if (tls == nullptr) return grpc::InsecureServerCredentials();
  const auto provider = std::make_shared<api::InMemoryCertificateProvider>();
  ABSL_RETURN_IF_ERROR(tls->Subscribe([tls, provider](const TlsFiles::Pem& pem) -> absl::Status {
    ABSL_RETURN_IF_ERROR(provider->UpdateIdentityKeyCertPair(
        std::vector<api::IdentityKeyOrSignerCertPair>{{pem.key, pem.certificate_chain}}));
    return tls->mutual() ? provider->UpdateRoot(pem.client_authorities) : absl::OkStatus();
  }));
  ABSL_ASSIGN_OR_RETURN(auto settings, api::TlsServerCredentialsOptions::Create(provider));
  if (tls->mutual()) {
    settings.set_root_certificate_provider(provider);
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  if (auto credentials = api::TlsServerCredentials(settings)) return credentials;
  return Internal("gRPC refused the settings for TLS");
}

}  // namespace opserve
