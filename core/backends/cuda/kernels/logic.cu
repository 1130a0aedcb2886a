#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/logic.h"
#include "core/backends/cuda/kernels/pack_span.h"

namespace opserve::cuda {
namespace {

template <typename Wide>
OPSERVE_INLINE Wide Read(const Source& source, DType dtype, int64_t position) {
  return LoadAs<Wide>(dtype, source.data, source.indexer.Offset(position));
}

template <typename Wide>
struct Comparison : LogicArgs {
  OPSERVE_INLINE bool Holds(Wide a, Wide b) const {
    switch (op) {
      case LogicOp::kEqual:
        return a == b;
      case LogicOp::kNotEqual:
        return a != b;
      case LogicOp::kLess:
        return a < b;
      case LogicOp::kLessEqual:
        return a <= b;
      case LogicOp::kGreater:
        return a > b;
      default:
        return a >= b;
    }
  }

  OPSERVE_INLINE void operator()(int64_t position) const {
    static_cast<bool*>(output)[position] =
        Holds(Read<Wide>(x, dtype, position), Read<Wide>(y, dtype, position));
  }
};

struct Bitwise : LogicArgs {
  OPSERVE_INLINE uint64_t Apply(uint64_t a, uint64_t b) const {
    switch (op) {
      case LogicOp::kAnd:
        return a & b;
      case LogicOp::kOr:
        return a | b;
      case LogicOp::kXor:
        return a ^ b;
      case LogicOp::kShiftLeft:
        return b < 64 ? a << b : 0;
      case LogicOp::kShiftInSign:
        return static_cast<int64_t>(a) >> (b < 64 ? b : 63);
      default:
        return b < 64 ? (a & dtype_mask) >> b : 0;
    }
  }

  OPSERVE_INLINE void operator()(int64_t position) const {
    const uint64_t bits =
        Apply(Read<int64_t>(x, dtype, position), Read<int64_t>(y, dtype, position));
    StoreAs(dtype, output, position, static_cast<int64_t>(bits));
  }
};

template <typename T>
struct Where : WhereArgs {
  static constexpr int kWidth = kPackWidth<T>;

  OPSERVE_INLINE void operator()(int64_t thread) const {
    const PackSpan<kWidth> span(thread, count);
    const Pack<uint8_t, kWidth> holds = span.template Read<uint8_t>(condition);
    Pack<T, kWidth> chosen = span.template Read<T>(x);
    const Pack<T, kWidth> otherwise = span.template Read<T>(y);
    OPSERVE_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if (holds.at[i] == 0) chosen.at[i] = otherwise.at[i];
    }
    span.Write(output, chosen);
  }
};

}  // namespace

void LaunchLogic(const Launch& launch, const LogicArgs& args) {
  if (args.op >= LogicOp::kAnd) {
    ForEachItem(launch, args.count, Bitwise{args});
  } else if (args.dtype == DType::kFloat64) {
    ForEachItem(launch, args.count, Comparison<double>{args});
  } else if (IsFloat(args.dtype)) {
    ForEachItem(launch, args.count, Comparison<float>{args});
  } else {
    ForEachItem(launch, args.count, Comparison<int64_t>{args});
  }
}

void LaunchWhere(const Launch& launch, const WhereArgs& args) {
  ForElementSize(args.element_bytes, [&]<typename T>(T) {
    ForEachItem(launch, PackSpan<kPackWidth<T>>::CountFor(args.count), Where<T>{args});
  });
}

}  // namespace opserve::cuda
