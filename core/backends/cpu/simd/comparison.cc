// Comparisons, logic and `where`, of which attention masks are made.

#include <algorithm>
#include <array>
#include <functional>

#include "core/backends/cpu/simd/loop_nest.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kSegmentElements = 4096;

// A piece of the output's innermost loop, and where it is in each input.
struct Segment {
  int64_t start;
  int64_t count;
  std::array<int64_t, 3> offsets;
  std::array<bool, 3> repeats;  // The input has one element for all of it.
};

using SegmentLoop = void (*)(const KernelArgs&, const Segment&);

std::unique_ptr<Kernel> ForEachSegment(const Problem& problem, SegmentLoop loop) {
  LoopNest whole{problem.output().shape};
  for (const Operand& input : problem.inputs) {
    whole.strides.push_back(BroadcastStrides(input.type.shape));
  }
  return MakeKernel([loop, nest = Collapse(whole, 1)](const KernelArgs& args) {
    const int64_t elements = Product(nest.shape);
    const int64_t columns = nest.shape.back();
    const int64_t across = CeilDiv(columns, kSegmentElements);
    ParallelFor(elements / columns * across, elements >= kParallelElements, [&](int64_t task) {
      const int64_t column = task % across * kSegmentElements;
      Segment segment{task / across * columns + column,
                      std::min(kSegmentElements, columns - column)};
      for (size_t i = 0; i < nest.strides.size(); ++i) {
        segment.offsets[i] = StridedOffset(segment.start, nest.shape, nest.strides[i]);
        segment.repeats[i] = nest.strides[i].back() == 0;
      }
      loop(args, segment);
    });
    return absl::OkStatus();
  });
}

// Calls `body` with a function that gives the input's element at a position in the segment. Having
// one loop for each kind of input lets the compiler vectorise them.
template <typename T, typename Body>
void WithInput(const KernelArgs& args, const Segment& segment, size_t input, const Body& body) {
  const T* const data = args.input<T>(input) + segment.offsets[input];
  if (segment.repeats[input]) {
    body([value = *data](int64_t) { return value; });
  } else {
    body([data](int64_t i) { return data[i]; });
  }
}

template <typename T, typename Relation>
void Compare(const KernelArgs& args, const Segment& segment) {
  WithInput<T>(args, segment, 0, [&](auto x) {
    WithInput<T>(args, segment, 1, [&](auto y) {
      bool* const out = args.output<bool>() + segment.start;
      for (int64_t i = 0, count = segment.count; i < count; ++i) out[i] = Relation()(x(i), y(i));
    });
  });
}

template <typename Bits>
void Select(const KernelArgs& args, const Segment& segment) {
  WithInput<uint8_t>(args, segment, 0, [&](auto condition) {
    WithInput<Bits>(args, segment, 1, [&](auto x) {
      WithInput<Bits>(args, segment, 2, [&](auto y) {
        Bits* const out = args.output<Bits>() + segment.start;
        for (int64_t i = 0, count = segment.count; i < count; ++i) {
          const Bits mask = condition(i) != 0 ? ~Bits{0} : 0;
          out[i] = (x(i) & mask) | (y(i) & ~mask);
        }
      });
    });
  });
}

template <typename Relation>
std::unique_ptr<Kernel> PrepareComparison(const Problem& problem, Layout /*layout*/) {
  return ForEachSegment(problem, problem.dtype() == DType::kFloat32 ? Compare<float, Relation>
                                                                    : Compare<int64_t, Relation>);
}

template <typename Relation>
void RegisterComparison(KernelRegistry& registry, std::string_view op) {
  Register(registry, op, std::array{DType::kFloat32, DType::kInt64},
           {"compare", IsPlain, PrepareComparison<Relation>});
}

template <typename Connective>
std::unique_ptr<Kernel> PrepareLogic(const Problem& problem, Layout /*layout*/) {
  return ForEachSegment(problem, Compare<uint8_t, Connective>);
}

bool SupportsWhere(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && SizeOf(problem.output().dtype) >= 4;
}

std::unique_ptr<Kernel> PrepareWhere(const Problem& problem, Layout /*layout*/) {
  return ForEachSegment(problem,
                        SizeOf(problem.output().dtype) == 4 ? Select<uint32_t> : Select<uint64_t>);
}

}  // namespace

void RegisterComparisonKernels(KernelRegistry& registry) {
  RegisterComparison<std::equal_to<>>(registry, "equal");
  RegisterComparison<std::not_equal_to<>>(registry, "not_equal");
  RegisterComparison<std::less<>>(registry, "less_than");
  RegisterComparison<std::less_equal<>>(registry, "less_equal");
  RegisterComparison<std::greater<>>(registry, "greater_than");
  RegisterComparison<std::greater_equal<>>(registry, "greater_equal");
  constexpr std::array kBool = {DType::kBool};
  Register(registry, "bitwise_and", kBool, {"logic", IsPlain, PrepareLogic<std::logical_and<>>});
  Register(registry, "bitwise_or", kBool, {"logic", IsPlain, PrepareLogic<std::logical_or<>>});
  Register(registry, "where", kBool, {"select", SupportsWhere, PrepareWhere});
}

}  // namespace opserve::simd
