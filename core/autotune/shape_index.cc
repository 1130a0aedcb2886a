#include "core/autotune/shape_index.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

#include "absl/hash/hash.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {
namespace {

// The slack lets the bounds themselves count, in spite of rounding.
constexpr double kSlack = 1.001;
// An entry says nothing about a problem if any dimension differs by more than this factor.
constexpr double kMaxSizeRatio = 8 * kSlack;
constexpr double kMaxWorkRatio = std::numbers::sqrt2 * kSlack;
constexpr size_t kMaxNeighbors = 4;

// A problem's text, split into the tensors' dimensions and all the rest.
struct ParsedProblem {
  std::string pattern;  // The text with each shape replaced by its rank.
  Shape dims;
};

// Recognises a word such as "Input=float32[1,8,4,4]:nhwc" or "Bias=const:float32[8]".
bool IsTensor(std::string_view word) {
  const size_t open = word.find('[');
  if (open == word.npos || word.find(']', open) == word.npos) return false;
  const std::string_view head = word.substr(0, open);
  return DTypeFromName(absl::StripPrefix(head.substr(head.find('=') + 1), "const:")).has_value();
}

ParsedProblem Parse(std::string_view problem) {
  ParsedProblem parsed;
  for (const std::string_view word : absl::StrSplit(problem, ' ')) {
    if (!IsTensor(word)) {
      absl::StrAppend(&parsed.pattern, word, " ");
      continue;
    }
    const size_t begin = word.find('[') + 1;
    const size_t end = word.find(']', begin);
    const size_t before = parsed.dims.size();
    for (const std::string_view digits :
         absl::StrSplit(word.substr(begin, end - begin), ',', absl::SkipEmpty())) {
      int64_t dim = 0;
      parsed.dims.push_back(absl::SimpleAtoi(digits, &dim) ? dim : 0);
    }
    absl::StrAppend(&parsed.pattern, word.substr(0, begin), parsed.dims.size() - before,
                    word.substr(end), " ");
  }
  return parsed;
}

std::vector<float> Logarithms(const Shape& dims) {
  std::vector<float> logs;
  for (const int64_t dim : dims) logs.push_back(std::log(static_cast<float>(dim)));
  return logs;
}

// A number that the problem's time is proportional to.
double WorkOf(const Problem& problem) {
  const OpSchema& schema = *problem.schema;
  if (schema.flops()) return schema.flops()(problem);
  const auto elements = static_cast<double>(problem.output().elements());
  return elements * (schema.products_per_output() ? schema.products_per_output()(problem) : 1);
}

double WorkWithDims(Problem problem, const Shape& dims) {
  auto next = dims.begin();
  bool valid = true;
  const auto resize = [&](Shape& shape) {
    for (int64_t& dim : shape) dim = *next++;
    valid = valid && WithinElementLimit(shape);
  };
  for (Operand& input : problem.inputs) resize(input.type.shape);
  for (TensorType& output : problem.outputs) resize(output.shape);
  return valid ? WorkOf(problem) : INFINITY;
}

// One flag for each dimension, as in FreeSizes.
std::vector<bool> DimsOfConstants(const Problem& problem) {
  std::vector<bool> flags;
  for (const Operand& input : problem.inputs) {
    flags.insert(flags.end(), input.type.rank(), static_cast<bool>(input.constant));
  }
  for (const TensorType& output : problem.outputs) flags.insert(flags.end(), output.rank(), false);
  return flags;
}

}  // namespace

ShapeIndex::Index& ShapeIndex::CurrentIndex(const std::string& device, const std::string& family) {
  Index& index = indexes_[{device, family}];
  const uint64_t generation = cache_.generation();
  // An occasional rebuild removes the problems that the cache has evicted.
  const bool rebuild = index.additions >= index.rebuild_at;
  if (!rebuild && generation == index.generation) return index;
  if (rebuild) index = {};
  for (std::string& problem : cache_.Problems(device, family, index.generation)) {
    const ParsedProblem parsed = Parse(problem);
    index.by_pattern[parsed.pattern].emplace(std::move(problem),
                                             Entry{parsed.dims, Logarithms(parsed.dims)});
    ++index.additions;
  }
  if (rebuild) index.rebuild_at = 2 * index.additions + 1024;
  index.generation = generation;
  return index;
}

ShapeIndex::Result ShapeIndex::Find(const std::string& device, const Problem& problem,
                                    const std::string& text, const FreeSizes& free) {
  const ParsedProblem parsed = Parse(text);
  const std::vector<bool> of_constant = DimsOfConstants(problem);
  const auto is_free = [&](size_t i) { return i < free.size() && free[i]; };
  const double work = WorkOf(problem);
  Shape fixed = parsed.dims;
  for (size_t i = 0; i < fixed.size(); ++i) fixed[i] = is_free(i) ? 0 : fixed[i];
  Result result{.range =
                    absl::HashOf(device, parsed.pattern, fixed, std::floor(2 * std::log2(work)))};

  const std::scoped_lock lock(mutex_);
  Index& index = CurrentIndex(device, problem.schema->family());
  const auto found = index.by_pattern.find(parsed.pattern);
  if (found == index.by_pattern.end() || parsed.dims.size() != of_constant.size()) return result;
  const std::vector<float> logs = Logarithms(parsed.dims);
  std::vector<std::tuple<bool, double, Entries::value_type*>> ranked;
  for (Entries::value_type& other : found->second) {
    Entry& entry = other.second;
    bool similar = other.first != text && entry.dims.size() == logs.size();
    bool covers = true;
    double distance = 0;
    for (size_t i = 0; similar && i < logs.size(); ++i) {
      if (entry.dims[i] == parsed.dims[i]) continue;
      const double gap = std::abs(entry.log_dims[i] - logs[i]);
      similar = gap <= std::log(kMaxSizeRatio) && (is_free(i) || !of_constant[i]);
      covers = covers && is_free(i);
      distance += gap;
    }
    if (!similar) continue;
    if (entry.work == 0) entry.work = WorkWithDims(problem, entry.dims);
    const double work_gap = std::abs(std::log(work / entry.work));
    if (!std::isfinite(work_gap)) continue;
    covers = covers && work_gap <= std::log(kMaxWorkRatio);
    ranked.emplace_back(!covers, distance, &other);
  }
  std::ranges::stable_sort(
      ranked, {}, [](const auto& item) { return std::pair(std::get<0>(item), std::get<1>(item)); });
  for (const auto& [outside, distance, other] : ranked) {
    if (result.neighbors.size() == kMaxNeighbors) break;
    if (cache_.Contains(device, other->first)) {
      result.neighbors.push_back({other->first, work / other->second.work, !outside});
    }
  }
  return result;
}

}  // namespace opserve
