#include "core/autotune/nearest_shapes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/autotune/cache/tuning_cache.h"
#include "core/tensor/dtype.h"

namespace opserve {
namespace {

// A problem is not a neighbour if any dimension differs by more than this factor.
constexpr float kMaxRatio = 8;

// A problem's text, split into the part that must be equal and the dimensions that may differ.
struct ParsedProblem {
  std::string pattern;  // The text with each variable shape replaced by its rank.
  std::vector<float> log_dims;
  size_t rank = 0;  // Of the last tensor, which is the output.
};

// Recognises a word such as "Input=float32[1,8,4,4]:nhwc". A constant does not match, because it
// has "const:" before its dtype.
bool IsVariableTensor(std::string_view word) {
  const size_t open = word.find('[');
  if (open == word.npos || word.find(']', open) == word.npos) return false;
  const std::string_view head = word.substr(0, open);
  return DTypeFromName(head.substr(head.find('=') + 1)).has_value();
}

ParsedProblem ParseProblemText(std::string_view problem) {
  ParsedProblem parsed;
  for (const std::string_view word : absl::StrSplit(problem, ' ')) {
    if (!IsVariableTensor(word)) {
      absl::StrAppend(&parsed.pattern, word, " ");
      continue;
    }
    const size_t begin = word.find('[') + 1;
    const size_t end = word.find(']', begin);
    parsed.rank = 0;
    for (const std::string_view digits :
         absl::StrSplit(word.substr(begin, end - begin), ',', absl::SkipEmpty())) {
      int64_t dim = 0;
      const bool positive = absl::SimpleAtoi(digits, &dim) && dim > 0;
      parsed.log_dims.push_back(positive ? std::log(static_cast<float>(dim)) : 0);
      ++parsed.rank;
    }
    absl::StrAppend(&parsed.pattern, word.substr(0, begin), parsed.rank, word.substr(end), " ");
  }
  return parsed;
}

float Distance(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size()) return INFINITY;
  const float max_gap = std::log(kMaxRatio) * 1.001F;
  float sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const float gap = std::abs(a[i] - b[i]);
    if (gap > max_gap) return INFINITY;
    sum += gap;
  }
  return sum;
}

double OutputElements(const std::vector<float>& log_dims, size_t rank) {
  return std::exp(std::accumulate(log_dims.end() - static_cast<int>(rank), log_dims.end(), 0.0));
}

}  // namespace

NearestShapes::Index& NearestShapes::CurrentIndex(const std::string& device,
                                                  const std::string& family) {
  Index& index = indexes_[{device, family}];
  const uint64_t generation = cache_.generation();
  // An occasional rebuild removes the problems that the cache has evicted.
  const bool rebuild = index.additions >= index.rebuild_at;
  if (!rebuild && generation == index.generation) return index;
  if (rebuild) index = {};
  for (std::string& problem : cache_.Problems(device, family, index.generation)) {
    ParsedProblem parsed = ParseProblemText(problem);
    index.by_pattern[parsed.pattern].emplace(std::move(problem), std::move(parsed.log_dims));
    ++index.additions;
  }
  if (rebuild) index.rebuild_at = 2 * index.additions + 1024;
  index.generation = generation;
  return index;
}

std::vector<Measurement> NearestShapes::Find(const std::string& device, const std::string& family,
                                             const std::string& problem) {
  const ParsedProblem parsed = ParseProblemText(problem);
  const std::scoped_lock lock(mutex_);
  Index& index = CurrentIndex(device, family);
  const auto found = index.by_pattern.find(parsed.pattern);
  if (found == index.by_pattern.end()) return {};
  const auto distance = [&](const DimsByProblem::value_type& other) {
    return other.first == problem ? INFINITY : Distance(parsed.log_dims, other.second);
  };
  for (DimsByProblem& neighbors = found->second; !neighbors.empty();) {
    const auto nearest = std::ranges::min_element(neighbors, {}, distance);
    if (std::isinf(distance(*nearest))) break;
    std::vector<Measurement> measurements = cache_.Find(device, nearest->first).measurements;
    if (measurements.empty()) {
      neighbors.erase(nearest);
      continue;
    }
    const double scale =
        OutputElements(parsed.log_dims, parsed.rank) / OutputElements(nearest->second, parsed.rank);
    for (Measurement& measurement : measurements) {
      measurement.seconds *= scale;
      measurement.spread *= scale;
    }
    return measurements;
  }
  return {};
}

}  // namespace opserve
