#include "core/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/backends/reference/fused.h"
#include "core/backends/reference/provider.h"
#include "core/kernel/interruption.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

// One query of one head.
class Query {
 public:
  Query(const Problem& problem, const KernelArgs& args, const AttentionParams& params,
        int64_t index)
      : problem_(problem),
        args_(args),
        params_(params),
        sample_(index / params.heads / params.queries),
        position_(index / params.heads % params.queries),
        head_(index % params.heads) {}

  int64_t CountKeys() const {
    const auto* const valid = params_.lengths < 0 ? nullptr : args_.input<int32_t>(params_.lengths);
    return std::max<int64_t>(params_.VisibleKeys(valid, sample_, position_), 0);
  }

  void ComputeWeights(std::span<double> weights) const {
    double largest = -HUGE_VAL;
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      weights[key] = Score(key);
      largest = std::max(largest, weights[key]);
    }
    double sum = 0;
    for (double& weight : weights) {
      weight = std::exp(weight - largest);
      sum += weight;
    }
    for (double& weight : weights) {
      weight = params_.zero_nan_rows && std::isnan(sum) ? 0 : weight / sum;
    }
  }

  double WeightedSum(std::span<const double> weights, int64_t d) const {
    double sum = 0;
    for (int64_t key = 0; key < std::ssize(weights); ++key)
      sum += weights[key] * Read(params_.v, key, d);
    return sum;
  }

 private:
  double Read(const AttentionParams::Source& from, int64_t position, int64_t d) const {
    const int64_t head = &from == &params_.q ? head_ : head_ / params_.group;
    return Reader(problem_, args_, from.input)
        .Float(from.offset + sample_ * from.batch + position * from.row + head * from.head + d);
  }

  // Reads Mask or Keep for this query and `key`.
  double ReadPerScore(int input, int64_t key) const {
    const Shape& shape = problem_.input(input).shape;
    const int64_t matrix = sample_ % shape[0] * shape[1] + head_ % shape[1];
    return Reader(problem_, args_, input)
        .Float((matrix * shape[2] + position_ % shape[2]) * shape[3] + key % shape[3]);
  }

  double Score(int64_t key) const {
    double score = 0;
    for (int64_t d = 0; d < params_.depth; ++d) {
      score += Read(params_.q, position_, d) * Read(params_.k, key, d);
    }
    score *= params_.scale;
    if (params_.keep >= 0 && ReadPerScore(params_.keep, key) == 0) score = 0;
    if (params_.mask < 0) return score;
    score += ReadPerScore(params_.mask, key);
    // Round as float32 does, because models rely on a huge mask absorbing the score entirely.
    return problem_.dtype() == DType::kFloat64 ? score : static_cast<float>(score);
  }

  const Problem& problem_;
  const KernelArgs& args_;
  const AttentionParams& params_;
  int64_t sample_;
  int64_t position_;
  int64_t head_;
};

absl::Status Attention(const Problem& problem, const KernelArgs& args) {
  const AttentionParams params(problem);
  const Writer out(problem, args);
  const int64_t queries = params.batch * params.queries * params.heads;
  const int64_t operations = params.keys * (params.depth + params.value_depth);
  return InterruptibleFor(queries, operations, [&](int64_t index) {
    const Query query(problem, args, params, index);
    const std::span weights(static_cast<double*>(args.scratch) + ThreadIndex() * params.keys,
                            query.CountKeys());
    query.ComputeWeights(weights);
    for (int64_t d = 0; d < params.value_depth; ++d) {
      out.SetFloat(index * params.value_depth + d, query.WeightedSum(weights, d));
    }
  });
}

size_t WeightBytes(const Problem& problem) {
  return MaxThreads() * AttentionParams(problem).keys * sizeof(double);
}

}  // namespace

void RegisterAttentionKernels(KernelRegistry& registry) {
  Register(registry, "attention", kFloatDTypes, Attention, WeightBytes);
}

}  // namespace opserve::reference
