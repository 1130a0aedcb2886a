#include "core/formats/unsupported.h"

namespace opserve {

absl::Status UnsupportedFeatures::Collect(const absl::Status& status) {
  if (absl::IsUnimplemented(status)) Add(std::string(status.message()));
  return counts_.empty() || absl::IsResourceExhausted(status) ? status : absl::OkStatus();
}

absl::Status UnsupportedFeatures::Finish(const absl::Status& status) const {
  if (counts_.empty() || absl::IsResourceExhausted(status)) return status;
  std::string text;
  for (const auto& [what, count] : counts_) {
    absl::StrAppend(&text, text.empty() ? "" : "; ", what);
    if (count > 1) absl::StrAppend(&text, " (", count, " times)");
  }
  return Unimplemented("the model uses what is not supported: ", text);
}

}  // namespace opserve
