#include "core/autotune/error_search.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace opserve {
namespace {

// Ops whose error was measured together.
struct Group {
  std::span<const size_t> ops;
  double squared_error;
  double gain;
};

// Rounding errors of different ops are independent, so their squares add up. Halving the groups
// finds the few ops that cause most of the error with far fewer runs than there are ops.
class Search {
 public:
  Search(std::span<const double> gains, double allowance, ErrorOfOps error_of)
      : gains_(gains), allowance_(allowance), error_of_(error_of) {
    for (size_t op = 0; op < gains.size(); ++op) {
      if (gains[op] > 0) useful_.push_back(op);
    }
  }

  absl::StatusOr<std::vector<size_t>> Run() {
    if (useful_.empty()) return useful_;
    ABSL_ASSIGN_OR_RETURN(const Group all, Measure(useful_));
    std::vector<Group> groups = {all};
    const double limit = allowance_ * allowance_;
    if (all.squared_error <= limit) return useful_;
    for (int split = 0; split < kMaxSplits; ++split) {
      const auto worst = std::ranges::max_element(groups, {}, [](const Group& group) {
        return group.ops.size() > 1 ? group.squared_error : -1;
      });
      if (worst->ops.size() == 1 || worst->squared_error < limit / 8) break;
      const std::span<const size_t> ops = worst->ops;
      ABSL_ASSIGN_OR_RETURN(*worst, Measure(ops.first(ops.size() / 2)));
      ABSL_ASSIGN_OR_RETURN(groups.emplace_back(), Measure(ops.subspan(ops.size() / 2)));
    }
    std::ranges::stable_sort(groups, {}, [](const Group& x) { return x.squared_error / x.gain; });
    double room = limit;
    std::vector<Group> taken;
    for (const Group& group : groups) {
      if (!(group.squared_error <= room)) continue;
      room -= group.squared_error;
      taken.push_back(group);
    }
    for (; !taken.empty(); taken.pop_back()) {
      std::vector<size_t> ops;
      for (const Group& group : taken) ops.insert(ops.end(), group.ops.begin(), group.ops.end());
      std::ranges::sort(ops);
      ABSL_ASSIGN_OR_RETURN(const double error, error_of_(ops));
      if (error <= allowance_) return ops;
    }
    return std::vector<size_t>();
  }

 private:
  static constexpr int kMaxSplits = 24;

  absl::StatusOr<Group> Measure(std::span<const size_t> ops) const {
    ABSL_ASSIGN_OR_RETURN(const double error, error_of_(ops));
    Group group{ops, error * error, 0};
    for (const size_t op : ops) group.gain += gains_[op];
    return group;
  }

  std::span<const double> gains_;
  double allowance_;
  ErrorOfOps error_of_;
  std::vector<size_t> useful_;
};

}  // namespace

double RelativeError(const Tensor& actual, const Tensor& exact) {
  const TensorType& type = exact.type();
  if (actual.type().dtype != type.dtype || actual.type().shape != type.shape) return INFINITY;
  if (actual.bytes() == exact.bytes()) return 0;
  if (!IsFloat(type.dtype)) return INFINITY;
  const auto at = [&](const Tensor& tensor, int64_t i) -> double {
    return type.dtype == DType::kFloat32 ? tensor.as<float>()[i] : tensor.FloatAt(i);
  };
  double distance = 0;
  double norm = 0;
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    const double got = at(actual, i);
    const double want = at(exact, i);
    if (std::isnan(want) ? std::isnan(got) : std::isinf(want) && got == want) continue;
    distance += (got - want) * (got - want);
    norm += want * want;
  }
  const double error = distance == 0 ? 0 : std::sqrt(distance / norm);
  return std::isnan(error) ? INFINITY : error;
}

absl::StatusOr<std::vector<size_t>> ChooseApproximateOps(std::span<const double> gains,
                                                         double allowance, ErrorOfOps error_of) {
  return Search(gains, allowance, error_of).Run();
}

}  // namespace opserve
