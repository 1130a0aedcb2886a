// The command's reader of .npy files.

#include "client/cli/npy.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

void Run(std::string_view bytes) {
  const absl::StatusOr<v1::Tensor> tensor = cli::ParseNpy(bytes);
  if (!Accepted(tensor.status())) return;
  const absl::StatusOr<v1::Tensor> again = cli::ParseNpy(cli::FormatNpy(*tensor).value());
  Require(again.ok() && again->SerializeAsString() == tensor->SerializeAsString(),
          "a tensor that was read is written and read again unchanged");
}

// Changes the header of version 1, and keeps its length right.
std::string Mutate(std::string_view bytes, Rng& rng) {
  constexpr size_t kHeaderStart = 10;
  const size_t end = bytes.find('\n', kHeaderStart);
  if (end == bytes.npos || bytes[6] != 1) return MutateText(bytes, rng);
  const std::string header = MutateText(bytes.substr(kHeaderStart, end - kHeaderStart), rng) + '\n';
  std::string result(bytes.substr(0, kHeaderStart - 2));
  result += {static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  result += header;
  result += bytes.substr(end + 1, rng.OneIn(4) ? rng.Below(4) * 8 : bytes.npos);
  return result;
}

}  // namespace

const Target kNpyTarget = {"npy", Run, Mutate};

}  // namespace opserve::fuzz
