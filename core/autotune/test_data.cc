#include "core/autotune/test_data.h"

#include <cmath>
#include <cstring>

namespace opserve {
namespace {

// Knuth's linear congruential generator. Only the high 24 bits of its state are random enough, so a
// wide result takes three steps.
uint64_t DrawBits(uint64_t& state, bool wide) {
  uint64_t bits = 0;
  for (int step = 0; step < (wide ? 3 : 1); ++step) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    bits = bits << 24 | state >> 40;
  }
  return bits;
}

std::optional<ValueRange> TuningRange(const Problem& problem, const Operand& operand) {
  const DType dtype = operand.type.dtype;
  if (const RangeRule declared = problem.schema->test_range(operand.slot, IsFloat(dtype))) {
    return declared(problem, operand.type.shape);
  }
  // Only the ends of its range show whether a kernel saturates.
  if (dtype == DType::kInt8 || dtype == DType::kUInt8) return ValueRange{.any_bits = true};
  return std::nullopt;
}

}  // namespace

void FillWithTestData(const Tensor& tensor, uint64_t seed, std::optional<ValueRange> range) {
  const DType dtype = tensor.type().dtype;
  const bool floats = IsFloat(dtype);
  const size_t size = SizeOf(dtype);
  if (!range) range = floats ? ValueRange::Symmetric(1, 3) : ValueRange{0, 16};
  const auto choices = static_cast<uint64_t>(range->high - range->low + 1);
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i) {
    const uint64_t bits = DrawBits(seed, range->any_bits || choices > 1 << 16);
    if (range->any_bits) {
      std::memcpy(tensor.data() + i * size, &bits, size);
      if (floats && !std::isfinite(tensor.FloatAt(i))) StoreFloat(dtype, tensor.data(), i, 1);
      continue;
    }
    int64_t value = range->low + static_cast<int64_t>(bits % choices);
    if (value == 0 && range->nonzero) value = 1;
    floats ? StoreFloat(dtype, tensor.data(), i, static_cast<double>(value) * range->step)
           : StoreInt(dtype, tensor.data(), i, value);
  }
}

absl::StatusOr<TestInputs> MakeTestInputs(const Problem& problem, HostAllocator& allocator,
                                          ValueRange (*range_of)(const Problem&, int input),
                                          uint64_t attempt) {
  TestInputs test{problem};
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    Operand& operand = test.problem.inputs[i];
    ABSL_ASSIGN_OR_RETURN(
        const Tensor tensor,
        Tensor::Allocate(operand.type.WithLayout(Layout::kPlain), allocator, "test data"));
    FillWithTestData(tensor, attempt * problem.inputs.size() + i + 1,
                     range_of == nullptr ? TuningRange(problem, operand) : range_of(problem, i));
    if (operand.constant) operand.constant = tensor;
    test.inputs.push_back(tensor);
  }
  return test;
}

}  // namespace opserve
