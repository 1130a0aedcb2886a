#ifndef OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PACK_SPAN_H_
#define OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PACK_SPAN_H_

#include <algorithm>
#include <cstdint>

#include "core/backends/cuda/kernels/element.h"
#include "core/backends/cuda/kernels/indexer.h"

namespace opserve::cuda {

// Whether each pack of an output of `count` elements is whole, and one load at a 32-bit offset.
inline bool IsRegular(const Source& source, int64_t count, int width) {
  return count % width == 0 && source.indexer.narrow &&
         source.pattern != Source::Pattern::kScattered;
}

// The pack of a dense output that one GPU thread computes, and which only that thread uses. Only
// the last pack can be short. With kRegular, IsRegular must hold for every source.
template <int kWidth, bool kRegular = false>
class PackSpan {
 public:
  static int64_t CountFor(int64_t count) { return (count + kWidth - 1) / kWidth; }

  OPSERVE_INLINE PackSpan(int64_t thread, int64_t count)
      : first_(thread * kWidth),
        size_(kRegular ? kWidth : static_cast<int>(std::min(count - first_, int64_t{kWidth}))) {}

  // A short pack is filled up with its last element.
  template <typename T>
  OPSERVE_INLINE Pack<T, kWidth> Read(const Source& source) const {
    if constexpr (kRegular) {
      return ReadWhole<T>(source, source.indexer.NarrowOffset(first_));
    } else {
      if (size_ == kWidth && source.pattern != Source::Pattern::kScattered) {
        return ReadWhole<T>(source, source.indexer.Offset(first_));
      }
      return ReadEach<T>(source.data,
                         [&](int64_t position) { return source.indexer.Offset(position); });
    }
  }

  template <typename T>
  OPSERVE_INLINE Pack<T, kWidth> ReadDense(const void* data) const {
    if (size_ == kWidth) return LoadPack<T, kWidth>(data, first_);
    return ReadEach<T>(data, [](int64_t position) { return position; });
  }

  template <typename T>
  OPSERVE_INLINE void Write(void* data, const Pack<T, kWidth>& pack) const {
    if (size_ == kWidth) return StorePack(data, first_, pack);
    OPSERVE_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if (i < size_) static_cast<T*>(data)[first_ + i] = pack.at[i];
    }
  }

 private:
  template <typename T>
  static OPSERVE_INLINE Pack<T, kWidth> ReadWhole(const Source& source, int64_t offset) {
    if (source.pattern == Source::Pattern::kAlignedRun)
      return LoadPack<T, kWidth>(source.data, offset);
    return Repeat<kWidth>(static_cast<const T*>(source.data)[offset]);
  }

  template <typename T, typename OffsetOf>
  OPSERVE_INLINE Pack<T, kWidth> ReadEach(const void* data, const OffsetOf& offset_of) const {
    Pack<T, kWidth> pack;
    OPSERVE_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      pack.at[i] = static_cast<const T*>(data)[offset_of(first_ + (i < size_ ? i : size_ - 1))];
    }
    return pack;
  }

  int64_t first_;
  int size_;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_KERNELS_PACK_SPAN_H_
