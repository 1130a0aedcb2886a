#include "client/cli/bench_command.h"
#include "client/cli/command.h"
#include "client/cli/commands.h"
#include "client/cli/health_command.h"
#include "client/cli/profile_command.h"
#include "client/cli/tuning_commands.h"

namespace opserve::cli {

std::vector<Command> AllCommands() {
  std::vector<Command> commands = ModelCommands();
  for (const Command& command : RuleCommands()) commands.push_back(command);
  commands.push_back(CacheCommand());
  commands.push_back(BenchCommand());
  commands.push_back(ProfileCommand());
  commands.push_back(HealthCommand());
  return commands;
}

}  // namespace opserve::cli
