#ifndef OPSERVE_CLIENT_CLI_TERMINAL_H_
#define OPSERVE_CLIENT_CLI_TERMINAL_H_

#include <optional>
#include <string>
#include <string_view>

namespace opserve::cli {

// The columns of standard output, or nothing if it is not a terminal.
std::optional<size_t> TerminalWidth();

// These leave the text as it is unless its stream is a terminal, and NO_COLOR is unset.
std::string Bold(std::string_view text);  // For standard output.
std::string Red(std::string_view text);   // For standard error.

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_TERMINAL_H_
