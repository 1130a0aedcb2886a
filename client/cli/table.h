#ifndef OPSERVE_CLIENT_CLI_TABLE_H_
#define OPSERVE_CLIENT_CLI_TABLE_H_

#include <string>
#include <string_view>
#include <vector>

namespace opserve::cli {

using Rows = std::vector<std::vector<std::string>>;

// One line for each row, with the columns aligned. On a terminal, cells that would make a line too
// long go on in the lines below.
std::string Table(const Rows& rows);

// Breaks the lines that are too long for the terminal.
std::string Wrapped(std::string_view text);

std::string Milliseconds(double seconds);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_TABLE_H_
