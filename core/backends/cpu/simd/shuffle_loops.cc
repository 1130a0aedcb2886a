#include "core/backends/cpu/simd/shuffle_loops.h"

#include <array>

#include "core/backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/simd/shuffle_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
#include <hwy/cache_control.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Bytes = hn::CappedTag<uint8_t, ByteLookups::kPieceBytes>;
constexpr int kVectorBytes = hn::MaxLanes(Bytes());
constexpr int64_t kLineBytes = 64;

int64_t VectorBytes() { return kVectorBytes; }

HWY_INLINE void Put(hn::Vec<Bytes> vector, uint8_t* out, bool streams) {
  streams ? hn::Stream(vector, Bytes(), out) : hn::StoreU(vector, Bytes(), out);
}

void StreamLoop(const uint8_t* in, uint8_t* out, int64_t bytes) {
  const hn::Full128<uint8_t> tag;
  for (int64_t at = 0; at < bytes; at += 16) {
    hwy::Prefetch(in + at + 32 * kLineBytes);
    hn::Stream(hn::LoadU(tag, in + at), tag, out + at);
  }
}

// Interleaves the elements of the vectors, or undoes that, by halves: once per bit of their count.
template <bool kInterleaves, typename Tag, size_t kCount>
HWY_INLINE void InterleaveVectors(Tag tag, std::array<hn::Vec<Tag>, kCount>& vectors) {
  constexpr size_t kHalf = kCount / 2;
#pragma GCC unroll 3
  for (size_t bit = 1; bit < kCount; bit *= 2) {
    const auto old = vectors;
#pragma GCC unroll 4
    for (size_t i = 0; i < kHalf; ++i) {
      if constexpr (kInterleaves) {
        vectors[2 * i] = hn::InterleaveWholeLower(tag, old[i], old[kHalf + i]);
        vectors[2 * i + 1] = hn::InterleaveWholeUpper(tag, old[i], old[kHalf + i]);
      } else {
        vectors[i] = hn::ConcatEven(tag, old[2 * i + 1], old[2 * i]);
        vectors[kHalf + i] = hn::ConcatOdd(tag, old[2 * i + 1], old[2 * i]);
      }
    }
  }
}

template <typename T, size_t kCount, bool kInterleaves>
void TransposeRows(const Transposes& transposes, const ShuffleTile& tile) {
  const hn::Repartition<T, Bytes> tag;
  const auto [in, out, rows, ahead, streams] = tile;
  const int64_t row_bytes = transposes.row_bytes;
  const int64_t fetched = transposes.fetch_distance;
  const Transposes::Move* const end = transposes.moves.data() + transposes.moves.size();
  const size_t together = transposes.moves_together;
  for (const Transposes::Move* first = transposes.moves.data(); first < end; first += together) {
    for (int64_t at = 0; at < rows * row_bytes; at += row_bytes) {
      for (const Transposes::Move* move = first; move < first + together; move += kCount) {
        std::array<hn::Vec<decltype(tag)>, kCount> vectors;
#pragma GCC unroll 8
        for (size_t i = 0; i < kCount; ++i) {
          hwy::Prefetch(in + at + move[i].from + fetched);
          vectors[i] = hn::BitCast(tag, hn::LoadU(Bytes(), in + at + move[i].from));
        }
        InterleaveVectors<kInterleaves>(tag, vectors);
#pragma GCC unroll 8
        for (size_t i = 0; i < kCount; ++i) {
          if (!streams) hwy::Prefetch(out + at + move[i].to + fetched);
          Put(hn::BitCast(Bytes(), vectors[i]), out + at + move[i].to, streams);
        }
      }
    }
  }
}

template <typename T, bool kInterleaves>
void TransposeByCount(const Transposes& transposes, const ShuffleTile& tile) {
  if (transposes.vectors == 2) return TransposeRows<T, 2, kInterleaves>(transposes, tile);
  if (transposes.vectors == 4) return TransposeRows<T, 4, kInterleaves>(transposes, tile);
  TransposeRows<T, 8, kInterleaves>(transposes, tile);
}

template <typename T>
void TransposeByDirection(const Transposes& transposes, const ShuffleTile& tile) {
  transposes.interleaves ? TransposeByCount<T, true>(transposes, tile)
                         : TransposeByCount<T, false>(transposes, tile);
}

void TransposeLoop(const Transposes& transposes, const ShuffleTile& tile) {
  if (transposes.element_bytes == 1) TransposeByDirection<uint8_t>(transposes, tile);
  if (transposes.element_bytes == 2) TransposeByDirection<uint16_t>(transposes, tile);
  if (transposes.element_bytes == 4) TransposeByDirection<uint32_t>(transposes, tile);
  if (tile.streams) hwy::FlushStream();
}

// Writes one piece of each of kRows rows, which share the cost of reading the tables.
template <int kRows, bool kWide>
HWY_INLINE void LookUpPiece(const ByteLookups::Window* windows, int count, const uint8_t* in,
                            uint8_t* out, int64_t row_bytes, bool streams) {
  for (int part = 0; part < ByteLookups::kPieceBytes; part += kVectorBytes) {
    std::array<hn::Vec<Bytes>, kRows> pieces;
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) pieces[row] = hn::Zero(Bytes());
    for (const ByteLookups::Window* window = windows; window < windows + count; ++window) {
      const auto indices = hn::LoadU(Bytes(), window->indices.data() + part);
      const uint8_t* const source = in + window->offset;
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const auto bytes = kWide ? hn::LoadU(Bytes(), source + row * row_bytes + part)
                                 : hn::LoadDup128(Bytes(), source + row * row_bytes);
        pieces[row] = hn::Or(pieces[row], hn::TableLookupBytesOr0(bytes, indices));
      }
    }
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) Put(pieces[row], out + row * row_bytes + part, streams);
  }
}

// Takes rows from `first` on while kRows are left, and returns where it stopped.
template <int kRows, bool kWide>
int64_t LookUpRows(const ByteLookups& lookups, const ShuffleTile& tile, int64_t plane,
                   int64_t first) {
  const auto [in, out, rows, ahead, streams] = tile;
  const int64_t row_bytes = lookups.row_bytes;
  const int64_t per_plane = std::ssize(lookups.pieces) / lookups.planes;
  const ByteLookups::Piece* const pieces = lookups.pieces.data() + plane * per_plane;
  const ByteLookups::Window* const windows = lookups.windows.data();
  // The hardware's prefetcher does not follow these strides.
  int64_t fetched = plane * lookups.plane_bytes + ahead;
  for (; first + kRows <= rows; first += kRows) {
    const int64_t at = first * row_bytes;
    for (const ByteLookups::Piece* piece = pieces; piece < pieces + per_plane; ++piece) {
#pragma GCC unroll 2
      for (int line = 0; line < kRows / 2; ++line, fetched += kLineBytes) {
        hwy::Prefetch(in + fetched);
        if (!streams) hwy::Prefetch(out + fetched);
      }
      LookUpPiece<kRows, kWide>(windows + piece->first_window, piece->windows, in + at,
                                out + at + piece->offset, row_bytes, streams);
    }
  }
  return first;
}

void LookUpLoop(const ByteLookups& lookups, const ShuffleTile& tile) {
  for (int64_t plane = 0; plane < lookups.planes; ++plane) {
    if (lookups.wide_windows) {
      LookUpRows<1, true>(lookups, tile, plane, LookUpRows<4, true>(lookups, tile, plane, 0));
    } else {
      LookUpRows<1, false>(lookups, tile, plane, LookUpRows<4, false>(lookups, tile, plane, 0));
    }
  }
  if (tile.streams) hwy::FlushStream();
}

}  // namespace
}  // namespace opserve::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::simd {

HWY_EXPORT(VectorBytes);
HWY_EXPORT(StreamLoop);
HWY_EXPORT(TransposeLoop);
HWY_EXPORT(LookUpLoop);

int64_t TransposedVectorBytes() { return HWY_DYNAMIC_DISPATCH(VectorBytes)(); }

void StreamRun(const char* in, char* out, int64_t bytes) {
  const auto loop = HWY_DYNAMIC_POINTER(StreamLoop);
  loop(reinterpret_cast<const uint8_t*>(in), reinterpret_cast<uint8_t*>(out), bytes);
}

void Transpose(const Transposes& transposes, const ShuffleTile& tile) {
  HWY_DYNAMIC_DISPATCH(TransposeLoop)(transposes, tile);
}

void LookUp(const ByteLookups& lookups, const ShuffleTile& tile) {
  HWY_DYNAMIC_DISPATCH(LookUpLoop)(lookups, tile);
}

}  // namespace opserve::simd
#endif  // HWY_ONCE
