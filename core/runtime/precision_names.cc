#include "core/runtime/precision_names.h"

#include <array>

#include "absl/strings/match.h"
#include "core/base/suggest.h"

namespace opserve {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"float32", "tf32", "float16", "bfloat16"};

}  // namespace

std::string_view Name(Precision precision) { return kNames[static_cast<size_t>(precision)]; }

absl::StatusOr<Precision> ParsePrecision(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (absl::EqualsIgnoreCase(name, kNames[i])) return static_cast<Precision>(i);
  }
  return InvalidArgument("there is no precision ", Quote(name),
                         Suggest(name, {kNames.begin(), kNames.end()}));
}

absl::Status CheckMaxError(double max_error) {
  if (max_error >= 0 && max_error < 1) return absl::OkStatus();
  return InvalidArgument("max_error is ", max_error,
                         ", and must be at least 0 and less than 1; 0.01 is one percent");
}

}  // namespace opserve
