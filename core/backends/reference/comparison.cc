#include <cstring>
#include <functional>

#include "core/backends/reference/broadcaster.h"
#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

template <typename Relation>
absl::Status Compare(const Problem& problem, const KernelArgs& args) {
  const Broadcaster x(problem, args, 0);
  const Broadcaster y(problem, args, 1);
  const DType dtype = problem.dtype();
  const int64_t count = problem.output().elements();
  ParallelFor(count, count > 4096, [&](int64_t i) {
    args.output<bool>()[i] = IsFloat(dtype)
                                 ? Relation()(x.Float(i), y.Float(i))
                                 : Relation()(InOrder(dtype, x.Int(i)), InOrder(dtype, y.Int(i)));
  });
  return absl::OkStatus();
}

template <typename Operation>
absl::Status MapIntegers(const Problem& problem, const KernelArgs& args, Operation operation) {
  const Broadcaster x(problem, args, 0);
  const Broadcaster y(problem, args, 1);
  const Writer out(problem, args);
  const int64_t count = problem.output().elements();
  ParallelFor(count, count > 4096,
              [&](int64_t i) { out.SetInt(i, operation(x.Int(i), y.Int(i))); });
  return absl::OkStatus();
}

template <typename Operation>
absl::Status Bitwise(const Problem& problem, const KernelArgs& args) {
  return MapIntegers(problem, args, Operation());
}

absl::Status ShiftLeft(const Problem& problem, const KernelArgs& args) {
  return MapIntegers(problem, args,
                     [](uint64_t x, uint64_t count) { return count < 64 ? x << count : 0; });
}

absl::Status ShiftRight(const Problem& problem, const KernelArgs& args) {
  if (problem.attrs.Bool("is_arithmetic") && !IsUnsigned(problem.dtype())) {
    return MapIntegers(problem, args,
                       [](int64_t x, uint64_t count) { return x >> (count < 64 ? count : 63); });
  }
  const uint64_t own_bits = ~uint64_t{0} >> (64 - 8 * SizeOf(problem.dtype()));
  return MapIntegers(problem, args, [own_bits](uint64_t x, uint64_t count) {
    return count < 64 ? (x & own_bits) >> count : 0;
  });
}

absl::Status Reinterpret(const Problem& problem, const KernelArgs& args) {
  std::memcpy(args.outputs[0], args.inputs[0], problem.output().bytes());
  return absl::OkStatus();
}

absl::Status Where(const Problem& problem, const KernelArgs& args) {
  const Broadcaster condition(problem, args, 0);
  const Broadcaster x(problem, args, 1);
  const Broadcaster y(problem, args, 2);
  const size_t size = SizeOf(problem.output().dtype);
  for (int64_t i = 0, count = problem.output().elements(); i < count; ++i) {
    const std::byte* source = condition.Int(i) != 0 ? args.input<std::byte>(1) + x.Offset(i) * size
                                                    : args.input<std::byte>(2) + y.Offset(i) * size;
    std::memcpy(args.output<std::byte>() + i * size, source, size);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterComparisonKernels(KernelRegistry& registry) {
  const auto integers_and_bool = std::span(kAllDTypes).subspan(kFloatDTypes.size());
  const auto integers = kNumberDTypes.subspan(kFloatDTypes.size());
  Register(registry, "equal", kAllDTypes, Compare<std::equal_to<>>);
  Register(registry, "not_equal", kAllDTypes, Compare<std::not_equal_to<>>);
  Register(registry, "less_than", kAllDTypes, Compare<std::less<>>);
  Register(registry, "less_equal", kAllDTypes, Compare<std::less_equal<>>);
  Register(registry, "greater_than", kAllDTypes, Compare<std::greater<>>);
  Register(registry, "greater_equal", kAllDTypes, Compare<std::greater_equal<>>);
  Register(registry, "bitwise_and", integers_and_bool, Bitwise<std::bit_and<>>);
  Register(registry, "bitwise_or", integers_and_bool, Bitwise<std::bit_or<>>);
  Register(registry, "bitwise_xor", integers_and_bool, Bitwise<std::bit_xor<>>);
  Register(registry, "bitwise_left_shift", integers, ShiftLeft);
  Register(registry, "bitwise_right_shift", integers, ShiftRight);
  Register(registry, "reinterpret_bits", kAllDTypes, Reinterpret);
  Register(registry, "where", std::array{DType::kBool}, Where);
}

}  // namespace opserve::reference
