#include "core/backends/cuda/kernels/grid.h"
#include "core/backends/cuda/kernels/pack_span.h"
#include "core/backends/cuda/kernels/pointwise.h"
#include "core/backends/cuda/kernels/pointwise_math.h"

namespace opserve::cuda {
namespace {

// Each step's result is rounded to T, so that fusing steps does not change what they give.
// kFastPath leaves out the code for rare steps and irregular inputs. The kernel then needs fewer
// registers, and twice as many threads fit on the GPU.
template <typename T, bool kFastPath>
struct FloatChain : Chain<float> {
  static constexpr int kWidth = kPackWidth<T>;
  using Span = PackSpan<kWidth, kFastPath>;

  OPSERVE_INLINE void operator()(int64_t thread) const {
    const Span span(thread, count);
    Pack<T, kWidth> running = span.template Read<T>(inputs[0]);
    OPSERVE_NO_UNROLL
    for (int i = 0; i < length; ++i) {
      const Step<float>& step = steps[i];
      Pack<T, kWidth> other = running;
      if (step.operand >= 0) {
        const Pack<T, kWidth> operand = span.template Read<T>(inputs[step.operand]);
        if (step.reversed) {
          running = operand;
        } else {
          other = operand;
        }
      }
      FloatPack<kWidth> xs = ConvertPack<float>(running);
      const FloatPack<kWidth> ys = ConvertPack<float>(other);
      if (!ApplyCommonStep(step, xs, ys) && !kFastPath) {
        xs = Zip(xs, ys,
                 [&](float x, float y) { return ApplyRareStep(step.kind, step.alpha, x, y); });
      }
      running = ConvertPack<T>(xs);
    }
    span.Write(output, running);
  }
};

bool IsFastPath(const Chain<float>& chain, int width) {
  const auto is_fast = [&](const Step<float>& step) {
    FloatPack<1> probe{};
    return ApplyCommonStep(step, probe, probe) &&
           (step.operand < 0 || IsRegular(chain.inputs[step.operand], chain.count, width));
  };
  return IsRegular(chain.inputs[0], chain.count, width) &&
         std::all_of(chain.steps, chain.steps + chain.length, is_fast);
}

struct IntegerChain : Chain<int64_t> {
  OPSERVE_INLINE int64_t Read(int input, int64_t position) const {
    return LoadAs<int64_t>(dtype, inputs[input].data, inputs[input].indexer.Offset(position));
  }

  OPSERVE_INLINE int64_t Wrap(uint64_t value) const {
    if (dtype == DType::kInt8) return static_cast<int8_t>(value);
    if (dtype == DType::kUInt8) return static_cast<uint8_t>(value);
    if (dtype == DType::kInt16) return static_cast<int16_t>(value);
    if (dtype == DType::kInt32) return static_cast<int32_t>(value);
    return static_cast<int64_t>(value);
  }

  OPSERVE_INLINE void operator()(int64_t position) const {
    int64_t running = Read(0, position);
    OPSERVE_NO_UNROLL
    for (int i = 0; i < length; ++i) {
      const Step<int64_t>& step = steps[i];
      const int64_t operand = step.operand >= 0 ? Read(step.operand, position) : 0;
      const int64_t x = step.reversed ? operand : running;
      const int64_t y = step.reversed ? running : operand;
      if (y == 0 && Divides(step.kind)) {
        if (ClaimFault(fault)) fault->divided_by_zero = 1;
        break;
      }
      running = Wrap(ApplyStep(step, x, y));
    }
    StoreAs(dtype, output, position, running);
  }

  KernelFault* fault;
};

template <typename From, typename To>
struct FloatCast : CastArgs {
  static constexpr int kWidth = 8;

  OPSERVE_INLINE void operator()(int64_t thread) const {
    const PackSpan<kWidth> span(thread, count);
    span.Write(output, ConvertPack<To>(span.template ReadDense<From>(input)));
  }
};

// Casts by way of `Wide`, a type that can hold every value of the input's dtype.
template <typename Wide>
struct AnyCast : CastArgs {
  OPSERVE_INLINE void operator()(int64_t position) const {
    StoreAs(to, output, position, LoadAs<Wide>(from, input, position));
  }
};

bool FitsFloat(DType dtype) { return IsFloat(dtype) && dtype != DType::kFloat64; }

}  // namespace

void LaunchChain(const Launch& launch, const Chain<float>& chain) {
  ForFloatType(chain.dtype, [&]<typename T>(T) {
    const int64_t packs = PackSpan<kPackWidth<T>>::CountFor(chain.count);
    if (IsFastPath(chain, kPackWidth<T>))
      return ForEachItem(launch, packs, FloatChain<T, true>{chain});
    ForEachItem(launch, packs, FloatChain<T, false>{chain});
  });
}

void LaunchChain(const Launch& launch, const Chain<int64_t>& chain) {
  ForEachItem(launch, chain.count, IntegerChain{chain, launch.fault});
}

void LaunchCast(const Launch& launch, const CastArgs& args) {
  if (!IsFloat(args.from)) return ForEachItem(launch, args.count, AnyCast<int64_t>{args});
  if (!FitsFloat(args.from)) return ForEachItem(launch, args.count, AnyCast<double>{args});
  if (!FitsFloat(args.to)) return ForEachItem(launch, args.count, AnyCast<float>{args});
  ForFloatType(args.from, [&]<typename From>(From) {
    ForFloatType(args.to, [&]<typename To>(To) {
      using Body = FloatCast<From, To>;
      ForEachItem(launch, PackSpan<Body::kWidth>::CountFor(args.count), Body{args});
    });
  });
}

}  // namespace opserve::cuda
