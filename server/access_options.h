#ifndef OPSERVE_SERVER_ACCESS_OPTIONS_H_
#define OPSERVE_SERVER_ACCESS_OPTIONS_H_

#include <string>

namespace opserve {

struct AccessOptions {
  std::string certificate_file;  // With `key_file`, turns TLS on.
  std::string key_file;
  std::string client_ca_file;  // Makes TLS mutual.
  std::string token_file;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_ACCESS_OPTIONS_H_
