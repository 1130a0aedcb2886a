#include "client/cli/command.h"

#include <iostream>
#include <utility>

#include "client/cpp/client.h"

namespace opserve::cli {

client::Client Connect(const GlobalOptions& global) {
  client::Client client = client::Client(global.server, global.connection).WithTrace(global.trace);
  if (global.timeout_seconds == 0) return client;
  return client.WithTimeout(std::chrono::duration<double>(global.timeout_seconds));
}

absl::Status Print(std::string_view text) {
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

Action PrintResult(std::function<absl::StatusOr<std::string>(const GlobalOptions&)> make_text) {
  return [make_text = std::move(make_text)](const GlobalOptions& global) -> absl::StatusOr<int> {
    ABSL_ASSIGN_OR_RETURN(const std::string text, make_text(global));
    ABSL_RETURN_IF_ERROR(Print(text));
    return 0;
  };
}

}  // namespace opserve::cli
