#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_OPTIONS_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_OPTIONS_H_

#include <string>

namespace opserve {

// The values of the --shared-cache flags.
struct SharingOptions {
  // redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS. Empty shares nothing.
  std::string url;
  std::string password_file;
  std::string ca_file;  // Empty trusts the system's authorities.
  std::string certificate_file;
  std::string key_file;  // Empty if the key is in the certificate's file.
  double lease_seconds = 15;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_OPTIONS_H_
