#include "core/autotune/nearest_shapes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/tensor/dtype.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {
namespace {

// Timings say little of a problem with a dimension this many times as large or small.
constexpr float kFarthestRatio = 8;

// A problem's text, taken apart.
struct Form {
  std::string outline;  // With a mark in place of each dimension that may differ.
  std::vector<float> log_dims;
  size_t output_rank = 0;
};

// Such as "Input=float32[1,8,4,4]:nhwc". A constant has "const:" before its dtype.
bool IsVariableTensor(std::string_view word) {
  const size_t open = word.find('[');
  if (open == word.npos || word.find(']', open) == word.npos) return false;
  const std::string_view head = word.substr(0, open);
  return DTypeFromName(head.substr(head.find('=') + 1)).has_value();
}

Form FormOf(std::string_view problem) {
  Form form;
  for (const std::string_view word : absl::StrSplit(problem, ' ')) {
    if (!IsVariableTensor(word)) {
      absl::StrAppend(&form.outline, word, " ");
      continue;
    }
    const size_t begin = word.find('[') + 1;
    const size_t end = word.find(']', begin);
    form.output_rank = 0;
    for (const std::string_view digits :
         absl::StrSplit(word.substr(begin, end - begin), ',', absl::SkipEmpty())) {
      int64_t dim = 0;
      const bool positive = absl::SimpleAtoi(digits, &dim) && dim > 0;
      form.log_dims.push_back(positive ? std::log(static_cast<float>(dim)) : 0);
      ++form.output_rank;
    }
    absl::StrAppend(&form.outline, word.substr(0, begin), form.output_rank, word.substr(end), " ");
  }
  return form;
}

float Distance(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size()) return INFINITY;
  const float farthest = std::log(kFarthestRatio) * 1.001F;
  float sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const float gap = std::abs(a[i] - b[i]);
    if (gap > farthest) return INFINITY;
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
  // Starting afresh now and then sheds the entries that the cache has dropped.
  const bool afresh = index.additions >= index.rebuild_at;
  if (!afresh && generation == index.generation) return index;
  if (afresh) index = {};
  for (std::string& problem : cache_.Problems(device, family, index.generation)) {
    Form form = FormOf(problem);
    index.by_outline[form.outline].emplace(std::move(problem), std::move(form.log_dims));
    ++index.additions;
  }
  if (afresh) index.rebuild_at = 2 * index.additions + 1024;
  index.generation = generation;
  return index;
}

std::vector<Measurement> NearestShapes::Find(const std::string& device, const std::string& family,
                                             const std::string& problem) {
  const Form form = FormOf(problem);
  const std::scoped_lock lock(mutex_);
  Index& index = CurrentIndex(device, family);
  const auto found = index.by_outline.find(form.outline);
  if (found == index.by_outline.end()) return {};
  const auto distance = [&](const Relatives::value_type& other) {
    return other.first == problem ? INFINITY : Distance(form.log_dims, other.second);
  };
  for (Relatives& relatives = found->second; !relatives.empty();) {
    const auto nearest = std::ranges::min_element(relatives, {}, distance);
    if (std::isinf(distance(*nearest))) break;
    std::vector<Measurement> measurements = cache_.Find(device, nearest->first).measurements;
    if (measurements.empty()) {
      relatives.erase(nearest);
      continue;
    }
    const double scale = OutputElements(form.log_dims, form.output_rank) /
                         OutputElements(nearest->second, form.output_rank);
    for (Measurement& measurement : measurements) {
      measurement.seconds *= scale;
      measurement.spread *= scale;
    }
    return measurements;
  }
  return {};
}

}  // namespace opserve
