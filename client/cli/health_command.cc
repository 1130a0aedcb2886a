#include "client/cli/health_command.h"

#include <nlohmann/json.hpp>

#include "client/cli/table.h"
#include "client/cpp/client.h"

namespace opserve::cli {
namespace {

absl::StatusOr<int> Health(const GlobalOptions& global) {
  Rows rows;
  auto replicas = nlohmann::ordered_json::array();
  bool all_serve = true;
  for (const auto& [address, status] : Connect(global).Health()) {
    rows.push_back({address, status.ok()
                                 ? "SERVING"
                                 : status.ToString(absl::StatusToStringMode::kWithNoExtraData)});
    replicas.push_back({{"address", address},
                        {"serving", status.ok()},
                        {"problem", status.ok() ? "" : rows.back()[1]}});
    all_serve &= status.ok();
  }
  const nlohmann::ordered_json json = {{"serving", all_serve}, {"replicas", replicas}};
  ABSL_RETURN_IF_ERROR(
      Print(global.json ? json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"
                        : Table(rows)));
  return all_serve ? 0 : 1;
}

}  // namespace

Command HealthCommand() {
  return {"health", "Exit with 0 if every replica is serving, and else with 1", {}, Health};
}

}  // namespace opserve::cli
