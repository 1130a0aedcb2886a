#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace opserve::cli {
namespace {

std::string_view Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string Styled(int stream, int code, std::string_view text) {
  const bool plain =
      isatty(stream) == 0 || !Variable("NO_COLOR").empty() || Variable("TERM") == "dumb";
  return plain ? std::string(text) : absl::StrCat("\033[", code, "m", text, "\033[0m");
}

}  // namespace

std::optional<size_t> TerminalWidth() {
  constexpr size_t kUsualWidth = 80;
  if (isatty(STDOUT_FILENO) == 0) return std::nullopt;
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    return size.ws_col;
  size_t columns = 0;
  return absl::SimpleAtoi(Variable("COLUMNS"), &columns) && columns > 0 ? columns : kUsualWidth;
}

std::string Bold(std::string_view text) { return Styled(STDOUT_FILENO, 1, text); }
std::string Red(std::string_view text) { return Styled(STDERR_FILENO, 31, text); }

}  // namespace opserve::cli
