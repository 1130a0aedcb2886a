#include "core/backends/cpu/simd/pixel_loops.h"

#include <algorithm>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/pixel_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include "core/backends/cpu/simd/float_vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

// Calls body(position, tag) for vectors that cover `count` floats. The last may overlap the one
// before it, since masked stores are slow on some CPUs.
template <typename Tag, typename Body>
HWY_INLINE void ForEachOverlappingVector(Tag /*tag*/, int64_t count, const Body& body) {
  constexpr int64_t kLanes = hn::MaxLanes(Tag());
  for (int64_t i = 0; i + kLanes < count; i += kLanes) body(i);
  body(count - kLanes);
}

// Calls body(tag) with the widest vector that is no longer than `count`.
template <typename Body>
HWY_INLINE void WithVectorWithin(int64_t count, const Body& body) {
  if (count >= kFloatLanes) return body(FloatTag());
  if (count >= 8) return body(hn::CappedTag<float, 8>());
  if (count >= 4) return body(hn::CappedTag<float, 4>());
  return body(hn::CappedTag<float, 1>());
}

// kCells is the number of cells, or 0 if that is known only at run time.
template <bool kMax, int64_t kCells, typename Tag>
HWY_INLINE void PoolWindow(Tag tag, const float* in, int64_t length, Cells window, float* out) {
  const int64_t cells = kCells > 0 ? kCells : window.end - window.begin;
  in += window.begin * length;
  ForEachOverlappingVector(tag, length, [&](int64_t i) HWY_ATTR {
    auto result = hn::LoadU(tag, in + i);
    auto is_nan = hn::IsNaN(result);
    for (int64_t cell = 1; cell < cells; ++cell) {
      const auto next = hn::LoadU(tag, in + cell * length + i);
      is_nan = hn::Or(is_nan, hn::IsNaN(next));
      result = kMax ? hn::Max(result, next) : hn::Add(result, next);
    }
    // All bits set is a NaN.
    hn::StoreU(kMax ? hn::Or(result, hn::VecFromMask(tag, is_nan))
                    : hn::Mul(result, hn::Set(tag, window.factor)),
               tag, out + i);
  });
}

template <bool kMax>
void PoolWindows(const float* in, int64_t length, const Cells* windows, int64_t count, float* out) {
  WithVectorWithin(length, [&](auto tag) HWY_ATTR {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t cells = windows[i].end - windows[i].begin;
      if (cells == 2) {
        PoolWindow<kMax, 2>(tag, in, length, windows[i], out + i * length);
      } else if (cells == 3) {
        PoolWindow<kMax, 3>(tag, in, length, windows[i], out + i * length);
      } else {
        PoolWindow<kMax, 0>(tag, in, length, windows[i], out + i * length);
      }
    }
  });
}

}  // namespace

void PoolLoop(bool max, const float* in, int64_t length, const Cells* windows, int64_t count,
              float* out) {
  (max ? PoolWindows<true> : PoolWindows<false>)(in, length, windows, count, out);
}

void RepeatLoop(const float* in, int64_t repeats, Runs runs, float* out) {
  WithVectorWithin(runs.length, [=](auto tag) HWY_ATTR {
    const float* from = in;
    float* to = out;
    for (int64_t run = 0; run < runs.count; run += repeats, from += runs.length) {
      for (int64_t copy = 0; copy < repeats; ++copy, to += runs.stride) {
        ForEachOverlappingVector(tag, runs.length, [=](int64_t i) HWY_ATTR {
          hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
        });
      }
    }
  });
}

void InterleaveLoop(const float* a, const float* b, Runs runs, float* out, int64_t out_stride) {
  WithVectorWithin(runs.length, [=](auto tag) HWY_ATTR {
    for (int64_t run = 0; run < runs.count; ++run) {
      ForEachOverlappingVector(tag, runs.length, [=](int64_t i) HWY_ATTR {
        const int64_t from = run * runs.stride + i;
        hn::StoreInterleaved2(hn::LoadU(tag, a + from), hn::LoadU(tag, b + from), tag,
                              out + run * out_stride + 2 * i);
      });
    }
  });
}

}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(PoolLoop);
HWY_EXPORT(RepeatLoop);
HWY_EXPORT(InterleaveLoop);

void PoolCells(bool max, const float* in, int64_t length, const Cells* windows, int64_t count,
               float* out) {
  HWY_DYNAMIC_DISPATCH(PoolLoop)(max, in, length, windows, count, out);
}

void RepeatRuns(const float* in, int64_t repeats, Runs runs, float* out) {
  HWY_DYNAMIC_DISPATCH(RepeatLoop)(in, repeats, runs, out);
}

void InterleaveRuns(const float* a, const float* b, Runs runs, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(InterleaveLoop)(a, b, runs, out, out_stride);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
