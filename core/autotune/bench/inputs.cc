#include "core/autotune/bench/inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "core/autotune/bench/op_traits.h"

namespace opserve::bench {
namespace {

using Kind = Pointwise::Kind;

// Values are drawn evenly from {low, ..., high} and multiplied by `step`.
struct Domain {
  int64_t low = 0;
  int64_t high = 0;
  double step = 1;
  bool nonzero = false;
  bool any_bits = false;  // Instead: the whole range of the dtype, but for infinities and NaN.
};

constexpr int kAllBits = 23;  // Of float32.
constexpr Domain kWholeRange{.any_bits = true};

// Floats in [-limit, limit] with `bits` binary digits.
Domain Symmetric(double limit, int bits) {
  return {-(int64_t{1} << bits), int64_t{1} << bits, std::ldexp(limit, -bits)};
}

// As in a trained model: sums of `terms` products come to a few units, and saturate no activation.
Domain Weights(double terms) {
  return Symmetric(std::exp2(std::round(2 - std::log2(terms) / 2)), kAllBits);
}

Domain Below(int64_t size) { return {0, std::max<int64_t>(size - 1, 0)}; }

// For an input that says where to read or write.
std::optional<Domain> IndexDomain(const Problem& problem, std::string_view slot) {
  const std::string& op = problem.schema->name();
  const Shape& data = problem.input().shape;
  const auto axis = [&](std::string_view name) { return data[problem.attrs.Int(name)]; };
  if (op == "take" && slot == "Index") return Domain{-axis("axis"), Below(axis("axis")).high};
  if (op == "lookup_table_v2" && slot == "Ids") return Below(data[0]);
  if (op.ends_with("_along_axis") && slot == "Index") return Below(axis("Axis"));
  if (op == "one_hot_v2") return Below(problem.attrs.Int("depth"));
  if (slot == "Index" && !data.empty()) {  // Tuples, whose entries each index another axis.
    const auto* const batch = std::get_if<int64_t>(problem.attrs.Find("batch_dims"));
    const Shape& tuples = problem.input(problem.Find(slot)).shape;
    int64_t least = kMaxElements;
    for (int64_t i = 0; i < tuples.back(); ++i) {
      least = std::min(least, data[i + (batch == nullptr ? 0 : *batch)]);
    }
    return Below(least);
  }
  if (slot == "Indices") return Below(ProductAfter(problem.output().shape, 1));
  if (slot == "Lengths") return Below(data[problem.attrs.Bool("time_major") ? 0 : 1] + 1);
  if (slot == "SequenceLength") return Below(data[0] + 1);
  if (slot == "Starts" || slot == "BatchIndices") return Below(1);
  return std::nullopt;
}

bool IsOperandOf(const Problem& problem, int input, std::initializer_list<Kind> kinds) {
  return std::ranges::any_of(problem.epilogue, [&](const Pointwise& step) {
    return step.binary() && step.operand == input && std::ranges::count(kinds, step.kind) > 0;
  });
}

Domain IntegerDomain(const Problem& problem, int input) {
  const auto& [slot, type, constant] = problem.inputs[input];
  if (const std::optional<Domain> indices = IndexDomain(problem, slot)) return *indices;
  if (type.dtype == DType::kBool) return {0, 1};
  if (IsOperandOf(problem, input, {Kind::kDiv, Kind::kFloorDiv, Kind::kFmod, Kind::kMod})) {
    return {.low = type.dtype == DType::kUInt8 ? 0 : -100, .high = 100, .nonzero = true};
  }
  if (IsOperandOf(problem, input, {Kind::kPow})) return {0, 5};
  if (problem.schema->name().ends_with("_shift") && input == 1) {
    return Below(8 * static_cast<int64_t>(SizeOf(type.dtype)));
  }
  // A comparison needs ties.
  return problem.output().dtype == DType::kBool ? Domain{-3, 3} : kWholeRange;
}

Domain FloatDomain(const Problem& problem, int input) {
  const std::string& op = problem.schema->name();
  const std::string_view slot = problem.inputs[input].slot;
  if (OnlyMovesData(problem)) return kWholeRange;
  if (problem.output().dtype == DType::kBool) return {-6, 6, 0.5};
  if (op == "cast") return Symmetric(512, 14);
  if (op == "reduce_prod" || op == "cumprod") return {960, 1088, 1.0 / 1024};
  if (op.ends_with("quantize_affine") && slot == "Scale") return {1, 2, 1.0 / 32};
  if (slot == "ROIs") return {0, 64, 0.25};
  if (problem.pointwise || slot == kEpilogueSlot) {
    // Few digits keep sums and products exact, so that a step like floor sees the same number.
    Domain domain = Symmetric(problem.pointwise ? 8 : 2, 10);
    domain.nonzero = true;
    return domain;
  }
  const Shape& shape = problem.input(input).shape;
  if (op == "conv_block" && slot == "Weights" && shape.size() == 4) {
    return Weights(static_cast<double>(ProductAfter(shape, 0)));
  }
  if (CountFlops(problem) > 0) {
    const double terms = ProductsPerOutput(problem);
    return input == 1 && terms > 0 ? Weights(terms) : Symmetric(1, kAllBits);
  }
  if (op == "recurrence" || op == "channel_gate") {
    const double terms =
        shape.empty() ? 1 : static_cast<double>(std::max<int64_t>(shape.back(), 1));
    return Symmetric(1 / std::sqrt(terms), kAllBits);
  }
  return Symmetric(4, kAllBits);
}

void FillBits(const Tensor& tensor, std::mt19937_64& random) {
  const size_t bytes = tensor.type().bytes();
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    const uint64_t bits = random();
    std::memcpy(tensor.data() + at, &bits, std::min(sizeof(bits), bytes - at));
  }
  if (!IsFloat(tensor.type().dtype)) return;
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    if (!std::isfinite(tensor.FloatAt(i))) StoreFloat(tensor.type().dtype, tensor.data(), i, 1);
  }
}

void FillFrom(const Domain& domain, const Tensor& tensor, std::mt19937_64& random) {
  if (domain.any_bits) return FillBits(tensor, random);
  const DType dtype = tensor.type().dtype;
  const auto choices = static_cast<uint64_t>(domain.high - domain.low + 1);
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    // The standard fixes the engine's sequence, but not that of its distributions.
    int64_t value = domain.low + static_cast<int64_t>(random() % choices);
    if (value == 0 && domain.nonzero) value = 1;
    IsFloat(dtype) ? StoreFloat(dtype, tensor.data(), i, static_cast<double>(value) * domain.step)
                   : StoreInt(dtype, tensor.data(), i, value);
  }
}

}  // namespace

absl::StatusOr<FilledProblem> Fill(const Problem& problem, uint64_t seed,
                                   HostAllocator& allocator) {
  FilledProblem filled{problem};
  std::mt19937_64 random(seed);
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    Operand& operand = filled.problem.inputs[i];
    ABSL_ASSIGN_OR_RETURN(
        const Tensor tensor,
        Tensor::Allocate(operand.type.WithLayout(Layout::kPlain), allocator, "a case's input"));
    FillFrom(IsFloat(operand.type.dtype) ? FloatDomain(problem, i) : IntegerDomain(problem, i),
             tensor, random);
    if (operand.constant) operand.constant = tensor;
    filled.inputs.push_back(tensor);
  }
  return filled;
}

}  // namespace opserve::bench
