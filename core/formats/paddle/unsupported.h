#ifndef OPSERVE_CORE_FORMATS_PADDLE_UNSUPPORTED_H_
#define OPSERVE_CORE_FORMATS_PADDLE_UNSUPPORTED_H_

#include <map>
#include <string>

#include "core/base/status.h"

namespace opserve::paddle {

// Gathers what a model needs and we lack, so that one message can name it all.
class Unsupported {
 public:
  void AddOp(const std::string& type) { ++counts_["op " + Quote(type)]; }

  // Keeps an UNIMPLEMENTED status for the list. Once there is one, other errors are likely to
  // follow from it, and are dropped.
  absl::Status Filter(const absl::Status& status) {
    if (absl::IsUnimplemented(status)) ++counts_[std::string(status.message())];
    return counts_.empty() ? status : absl::OkStatus();
  }

  absl::Status status() const {
    std::string text;
    for (const auto& [what, count] : counts_) {
      absl::StrAppend(&text, text.empty() ? "" : "; ", what);
      if (count > 1) absl::StrAppend(&text, " (", count, " times)");
    }
    if (text.empty()) return absl::OkStatus();
    return Unimplemented("the model uses what is not supported: ", text);
  }

 private:
  std::map<std::string, int> counts_;
};

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_UNSUPPORTED_H_
