#ifndef OPSERVE_CLIENT_CLI_HEALTH_COMMAND_H_
#define OPSERVE_CLIENT_CLI_HEALTH_COMMAND_H_

#include "client/cli/command.h"

namespace opserve::cli {

Command HealthCommand();

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_HEALTH_COMMAND_H_
