// docs/autotuning.md has the stored format.

#include "core/runtime/hot_shapes.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/autotune/cache/replicated_store.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/runtime/precision_names.h"

namespace opserve {
namespace {

constexpr std::string_view kHeader = "hot-shape 1";
constexpr std::chrono::duration<double> kHalfLife = std::chrono::days(7);

// Formats a stored entry, without its header and its count.
std::string Format(const NamedTensors& feeds, const RunOptions& options) {
  Strings lines;
  for (const auto& [name, tensor] : feeds) {
    const TensorType& type = tensor.type();
    lines.push_back(absl::StrCat("feed ", Name(type.dtype), " ", absl::StrJoin(type.shape, ","),
                                 " ", absl::CEscape(name)));
  }
  std::ranges::sort(lines);
  if (!options.device.empty() && options.device != "auto") {
    lines.push_back("device " + absl::CEscape(options.device));
  }
  if (!options.backend.empty()) lines.push_back("backend " + absl::CEscape(options.backend));
  lines.push_back(absl::StrCat("precision ", Name(options.precision)));
  if (options.max_error > 0) lines.push_back("max_error " + FormatNumber(options.max_error));
  if (options.deterministic) lines.emplace_back("deterministic");
  return absl::StrJoin(lines, "\n");
}

bool ParseFeed(std::string_view text, HotShape& shape) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, absl::MaxSplits(' ', 2));
  if (parts.size() != 3) return false;
  const std::optional<DType> dtype = DTypeFromName(parts[0]);
  if (!dtype) return false;
  auto& [name, type] = shape.feeds.emplace_back();
  type.dtype = *dtype;
  for (const std::string_view dim : absl::StrSplit(parts[1], ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(dim, &type.shape.emplace_back())) return false;
  }
  return absl::CUnescape(parts[2], &name) && Validate(type).ok();
}

bool ParseLine(std::string_view line, HotShape& shape) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(line, absl::MaxSplits(' ', 1));
  const auto [key, value] = parts;
  if (key == "feed") return ParseFeed(value, shape);
  if (key == "device") return absl::CUnescape(value, &shape.options.device);
  if (key == "backend") return absl::CUnescape(value, &shape.options.backend);
  if (key == "max_error")
    return absl::SimpleAtod(value, &shape.options.max_error) &&
           CheckMaxError(shape.options.max_error).ok();
  if (key == "uses") return absl::SimpleAtod(value, &shape.uses) && std::isfinite(shape.uses);
  if (key == "precision") {
    const absl::StatusOr<Precision> precision = ParsePrecision(value);
    shape.options.precision = precision.value_or(Precision::kFloat32);
    return precision.ok();
  }
  shape.options.deterministic = true;
  return line == "deterministic";
}

// The count decays with the entry's age, so that shapes in use now overtake those used long ago.
std::optional<HotShape> Parse(const Document& document) {
  const std::vector<std::string_view> lines =
      absl::StrSplit(document.value, '\n', absl::SkipEmpty());
  if (lines.empty() || lines.front() != kHeader) return std::nullopt;
  HotShape shape;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    if (!ParseLine(line, shape)) return std::nullopt;
  }
  const std::chrono::duration<double> age =
      std::chrono::system_clock::now().time_since_epoch() -
      std::chrono::duration<double, std::milli>(static_cast<double>(document.stamp));
  shape.uses = std::max(0.0, shape.uses) * std::exp2(-std::max(0.0, age / kHalfLife));
  return shape;
}

// Stores a count at growing intervals. A shape's first use is stored only while the model has few
// shapes, so that many one-off shapes cannot push the frequent ones out of the store.
bool IsTimeToStore(uint64_t uses, size_t shapes_of_model) {
  constexpr size_t kFewShapes = 16;
  constexpr uint64_t kMaxInterval = 256;
  if (uses == 1) return shapes_of_model <= kFewShapes;
  return std::has_single_bit(uses) || uses % kMaxInterval == 0;
}

}  // namespace

void HotShapes::Record(const std::string& handle, const NamedTensors& feeds,
                       const RunOptions& options) {
  constexpr size_t kMaxCounters = 16384;
  const std::string text = Format(feeds, options);
  const std::string key = absl::StrCat(handle, "/", ContentDigest(text));
  std::unique_lock lock(mutex_);
  if (size_ >= kMaxCounters) {
    counters_.clear();
    size_ = 0;
  }
  auto& of_model = counters_[handle];
  Counter& counter = of_model[key];
  if (++counter.uses == 1) {
    ++size_;
    for (const Document& document : stored_.List(key)) {
      counter.earlier_uses = Parse(document).value_or(HotShape()).uses;
    }
  }
  if (!IsTimeToStore(counter.uses, of_model.size())) return;
  const double uses = std::round(counter.earlier_uses) + static_cast<double>(counter.uses);
  lock.unlock();
  // This fails if the request has too many feeds for one entry. That shape is then not warmed up.
  stored_.Put(key, absl::StrCat(kHeader, "\nuses ", uses, "\n", text, "\n")).IgnoreError();
}

void HotShapes::Forget(const std::string& handle) {
  const std::scoped_lock lock(mutex_);
  if (const auto counts = counters_.extract(handle)) size_ -= counts.mapped().size();
}

std::vector<HotShape> HotShapes::ForModel(const std::string& handle) const {
  std::vector<HotShape> shapes;
  for (const Document& document : stored_.List(handle + "/")) {
    if (std::optional<HotShape> shape = Parse(document)) shapes.push_back(*std::move(shape));
  }
  std::ranges::stable_sort(shapes, std::greater(), &HotShape::uses);
  return shapes;
}

}  // namespace opserve
