#include "core/backends/cpu/gemm/byte_weights.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/backends/cpu/gemm/microkernels.h"
#include "core/backends/cpu/simd/byte_loops.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::gemm {
namespace {

constexpr int64_t kMaxColumns = 32;  // Two of the widest vectors.
// 255 times this is the most that a signed 16-bit sum holds.
constexpr int kSafeSum = 128;
// Whole weights cost 0.8 with small activations, and 1.25 with large ones.
constexpr double kMaxSplitCost = 1.1;

struct Entry {
  int64_t offset;  // Of the panel's weights, which its extra words' positions follow.
  int64_t bytes;
  int64_t weight_bytes;
  int64_t extras;
  bool whole;
  bool chained;
  bool has_zero_points;  // In any panel.
  std::array<int32_t, kMaxColumns> sums;
  std::array<int32_t, kMaxColumns> zeros;
};

// One panel's weights as [words, columns, bytes of a word].
class PanelPacker {
 public:
  PanelPacker(int64_t words, int64_t columns)
      : words_(words),
        step_(RoundUp(columns, VectorLanes()) * kWordBytes),
        weights_(words * step_) {}

  int8_t& At(int64_t k, int64_t column) {
    return weights_[k / kWordBytes * step_ + column * kWordBytes + k % kWordBytes];
  }

  // Returns the time of a product with split weights, over that without extra words or chains.
  double ChooseChain(Entry& entry) const {
    // A chained word takes three quarters of the time, but more of them need an extra one.
    const int64_t chained = 3 * words_ + 4 * CountUnsafe(2);
    const int64_t single = 4 * words_ + 4 * CountUnsafe(1);
    entry.chained = chained < single;
    return static_cast<double>(std::min(chained, single)) / static_cast<double>(4 * words_);
  }

  void Split(Entry& entry) {
    if (ByteProductsSaturate() && !entry.whole) {
      const int64_t chain = entry.chained ? 2 : 1;
      for (int64_t word = 0; word < words_; word += chain) SplitWords(word, chain);
    }
    entry.extras = std::ssize(extra_words_);
    entry.weight_bytes = std::ssize(weights_);
    entry.bytes = RoundUp<int64_t>(entry.weight_bytes + entry.extras * kWordBytes, kAlignment);
  }

  void CopyTo(char* out) const {
    out = std::ranges::copy(weights_, out).out;
    std::ranges::copy(std::as_bytes(std::span(extra_words_)), reinterpret_cast<std::byte*>(out));
  }

 private:
  // Whether the pairs at one place of `chain` words can be added in 16 bits.
  bool IsSafe(int64_t word, int64_t chain) const {
    const int8_t* const first = weights_.data() + word * step_;
    const int8_t* const last = first + (chain - 1) * step_;
    int largest = 0;
    for (int64_t i = 0; i < step_; i += 2) {
      int sum = first[i] + first[i + 1];
      int size = std::abs(first[i]) + std::abs(first[i + 1]);
      if (chain > 1) {
        sum += last[i] + last[i + 1];
        size += std::abs(last[i]) + std::abs(last[i + 1]);
      }
      // Twice the sum of the positive weights, or of the negative ones.
      largest = std::max(largest, size + std::abs(sum));
    }
    return largest <= 2 * kSafeSum;
  }

  int64_t CountUnsafe(int64_t chain) const {
    int64_t count = 0;
    for (int64_t word = 0; word < words_; word += chain) count += IsSafe(word, chain) ? 0 : chain;
    return count;
  }

  void SplitWords(int64_t word, int64_t chain) {
    if (IsSafe(word, chain)) return;
    std::array<std::array<int, kMaxColumns * kWordBytes>, 2> rests{};
    for (int64_t i = 0; i < step_; i += 2) {
      std::array<int, 4> rest{};
      std::array<int, 4> part{};
      const auto place = [&](int64_t j) { return (word + j / 2) * step_ + i + j % 2; };
      for (int64_t j = 0; j < 2 * chain; ++j) rest[j] = +weights_[place(j)];
      TakeSafePart(rest, part);
      for (int64_t j = 0; j < 2 * chain; ++j) {
        weights_[place(j)] = static_cast<int8_t>(part[j]);
        rests[j / 2][i + j % 2] = rest[j];
      }
    }
    for (int64_t j = 0; j < chain; ++j) AddExtras(word + j, std::span(rests[j]).first(step_));
  }

  void AddExtras(int64_t word, std::span<int> rest) {
    while (std::ranges::any_of(rest, [](int weight) { return weight != 0; })) {
      extra_words_.push_back(static_cast<int32_t>(word));
      for (int64_t i = 0; i < step_; i += 2) {
        std::array<int, 2> part{};
        TakeSafePart(rest.subspan(i, 2), part);
        for (const int weight : part) weights_.push_back(static_cast<int8_t>(weight));
      }
    }
  }

  int64_t words_;
  int64_t step_;
  std::vector<int8_t> weights_;
  std::vector<int32_t> extra_words_;
};

// Fills `entries`, and returns the panels.
std::vector<PanelPacker> MakePanels(const Problem& problem, const ByteWeights::Source& source,
                                    std::span<Entry> entries) {
  const int64_t width = 2 * VectorLanes();
  const int64_t per_group = CeilDiv(source.columns, width);
  const int64_t depth = std::ssize(source.depth);
  const auto* const weights = problem.inputs[1].constant.as<uint8_t>();
  const Tensor& zeros = problem.inputs[3].constant;
  // Unsigned weights and their zero points both move down by 128.
  const int flip = simd::FlipOf(problem.input(1).dtype) ^ 0x80;
  const auto columns_of = [&](int64_t panel) {
    return panel + 1 == std::ssize(entries)
               ? 1
               : std::min(width, source.columns - panel % per_group * width);
  };
  std::vector<PanelPacker> panels;
  for (int64_t panel = 0; panel < std::ssize(entries); ++panel) {
    panels.emplace_back(depth / kWordBytes, columns_of(panel));
  }
  std::ranges::fill(entries, Entry{});
  ParallelFor(std::ssize(entries) - 1, depth * source.columns > 16384, [&](int64_t panel) {
    Entry& entry = entries[panel];
    const int64_t first = panel / per_group * source.columns + panel % per_group * width;
    const int64_t columns = columns_of(panel);
    for (int64_t i = 0; i < columns; ++i) {
      const int64_t at = zeros.type().elements() > 1 ? first + i : 0;
      entry.zeros[i] = +static_cast<int8_t>(zeros.as<uint8_t>()[at] ^ flip);
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; source.depth[k] >= 0 && i < columns; ++i) {
        const auto weight = static_cast<int8_t>(
            weights[(first + i) * source.column_stride + source.depth[k]] ^ flip);
        panels[panel].At(k, i) = weight;
        entry.sums[i] = static_cast<int32_t>(int64_t{entry.sums[i]} + weight - entry.zeros[i]);
      }
    }
  });
  for (int64_t k = 0; k < depth; ++k) panels.back().At(k, 0) = source.depth[k] >= 0 ? 1 : 0;
  double split_cost = 0;
  for (size_t panel = 0; panel + 1 < entries.size() && ByteProductsSaturate(); ++panel) {
    split_cost +=
        panels[panel].ChooseChain(entries[panel]) / static_cast<double>(entries.size() - 1);
  }
  for (Entry& entry : entries.first(entries.size() - 1)) {
    entry.whole = source.may_stay_whole && split_cost > kMaxSplitCost;
  }
  // Splitting allocates, so it stays on the caller's thread, where a failure can be caught.
  int64_t offset = 0;
  for (size_t panel = 0; panel < entries.size(); ++panel) {
    Entry& entry = entries[panel];
    panels[panel].Split(entry);
    entry.offset = std::exchange(offset, offset + entry.bytes);
    entries[0].has_zero_points |= entry.zeros != decltype(entry.zeros){};
  }
  return panels;
}

const Entry* EntriesOf(const PackedWeights& index) {
  return reinterpret_cast<const Entry*>(index.bytes().data());
}

}  // namespace

void TakeSafePart(std::span<int> rest, std::span<int> part) {
  int positive = kSafeSum;
  int negative = -kSafeSum;
  for (size_t i = 0; i < rest.size(); ++i) {
    part[i] = std::clamp(rest[i], negative, positive);
    (part[i] > 0 ? positive : negative) -= part[i];
    rest[i] -= part[i];
  }
}

absl::StatusOr<ByteWeights> ByteWeights::Pack(const Problem& problem, std::string_view format,
                                              absl::FunctionRef<Source()> source, int64_t panels,
                                              const PrepareContext& context) {
  const Tensor& weights = problem.inputs[1].constant;
  const std::string name = absl::StrCat(format, ByteProductsSaturate() ? " split " : " whole ",
                                        context.weights.IdentityOf(problem.inputs[3].constant));
  const int64_t count = panels + 1;
  std::vector<PanelPacker> made;
  ByteWeights packed;
  ABSL_ASSIGN_OR_RETURN(
      packed.index_,
      PackedWeights::Get(weights, "index of " + name, count * sizeof(Entry) / sizeof(float),
                         context, [&](float* out) {
                           made = MakePanels(problem, source(),
                                             std::span(reinterpret_cast<Entry*>(out), count));
                         }));
  const Entry* const entries = EntriesOf(packed.index_);
  const auto copy = [&](float* out) {
    if (made.empty()) {
      std::vector<Entry> again(count);
      made = MakePanels(problem, source(), again);
    }
    for (int64_t i = 0; i < count; ++i)
      made[i].CopyTo(reinterpret_cast<char*>(out) + entries[i].offset);
  };
  const int64_t bytes = entries[panels].offset + entries[panels].bytes;
  ABSL_ASSIGN_OR_RETURN(packed.data_,
                        PackedWeights::Get(weights, name, bytes / sizeof(float), context, copy));
  return packed;
}

BytePanel ByteWeights::panel(int64_t index) const {
  const Entry& entry = EntriesOf(index_)[index];
  const std::byte* const data = data_.bytes().data() + entry.offset;
  return {.weights = {reinterpret_cast<const float*>(data), entry.weight_bytes / sizeof(float)},
          .extra_words = {reinterpret_cast<const int32_t*>(data + entry.weight_bytes),
                          static_cast<size_t>(entry.extras)},
          .whole = entry.whole,
          .chained = entry.chained,
          .sums = entry.sums.data(),
          .zeros = entry.zeros.data()};
}

bool ByteWeights::has_zero_points() const { return EntriesOf(index_)->has_zero_points; }

}  // namespace opserve::gemm
