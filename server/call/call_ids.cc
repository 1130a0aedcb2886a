#include "server/call/call_ids.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace opserve {
namespace {

bool IsFitForLogs(std::string_view id) {
  constexpr size_t kMaxLength = 128;
  return !id.empty() && id.size() <= kMaxLength && std::ranges::all_of(id, absl::ascii_isprint);
}

bool IsTraceparent(std::string_view text) {
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char form, char c) {
    return form == '-' ? c == '-' : absl::ascii_isxdigit(c) && !absl::ascii_isupper(c);
  };
  if (!std::ranges::equal(kForm, text.substr(0, kForm.size()), fits)) return false;
  // Later versions may add fields.
  const bool ends_well =
      text.size() == kForm.size() || (!text.starts_with("00") && text[kForm.size()] == '-');
  return ends_well && !text.starts_with("ff");
}

bool IsZero(std::string_view id) { return id.find_first_not_of('0') == std::string_view::npos; }

}  // namespace

std::string FreshId() {
  // Counting from a random point keeps replicas apart, and costs a call next to nothing.
  static std::atomic<uint64_t> next = [] {
    std::random_device entropy;
    return std::uniform_int_distribution<uint64_t>()(entropy);
  }();
  return absl::StrCat(absl::Hex(next++, absl::kZeroPad16));
}

CallIds MakeCallIds(std::string_view request_id, std::string_view traceparent) {
  CallIds ids{IsFitForLogs(request_id) ? std::string(request_id) : FreshId()};
  if (!IsTraceparent(traceparent)) return ids;
  const std::string_view trace = traceparent.substr(3, 32);
  const std::string_view parent = traceparent.substr(36, 16);
  if (IsZero(trace) || IsZero(parent)) return ids;
  ids.trace = trace;
  ids.parent = parent;
  // The lowest bit of the flags.
  ids.sampled = std::string_view("13579bdf").find(traceparent[54]) != std::string_view::npos;
  return ids;
}

}  // namespace opserve
