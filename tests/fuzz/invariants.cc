#include "tests/fuzz/invariants.h"

#include <cstdlib>
#include <iostream>

#include "core/base/status.h"
#include "core/base/text.h"

namespace opserve::fuzz {

namespace {

bool show_refusals = false;

}  // namespace

void ShowRefusals() { show_refusals = true; }

void Require(bool holds, std::string_view invariant, std::string_view detail) {
  if (holds) return;
  std::cerr << "BROKEN PROMISE: " << invariant << ": " << detail << '\n';
  std::abort();
}

bool Accepted(const absl::Status& status) {
  if (status.ok()) return true;
  if (show_refusals) std::cerr << "Refused: " << status << '\n';
  Require(!absl::IsInternal(status) && !absl::IsUnknown(status) && !absl::IsAborted(status),
          "bad input is no internal error", status.message());
  Require(!status.message().empty() && CheckUtf8(status.message()).ok(), "a message is UTF-8",
          status.message());
  return false;
}

}  // namespace opserve::fuzz
