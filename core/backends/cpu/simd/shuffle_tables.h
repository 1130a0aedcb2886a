#ifndef OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_TABLES_H_
#define OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_TABLES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/ops/shuffle.h"

namespace opserve::simd {

// Two ways to run a shuffle whose channels lie too close together to be copied one by one. All
// offsets are in bytes.

// Memory as [images, planes, pixels, a pixel's channels]. A blocked image has a plane for each
// block, and any other tensor is one plane. A row is the fewest pixels that fill a vector, and
// every row is permuted alike.
struct ShuffleRows {
  ShuffleRows(const ShuffleParams& shuffle, int64_t element_bytes);

  // In the first pixel of an image.
  int64_t OffsetOf(int64_t channel) const;
  // Where in the input's image a byte of one of the output's planes comes from.
  int64_t SourceOf(int64_t plane, int64_t byte) const;

  ShuffleParams shuffle;
  int64_t images;
  int64_t planes;
  int64_t element_bytes;  // Of one channel of one pixel.
  int64_t pixel_bytes;
  int64_t row_bytes;
  int64_t plane_bytes;
  bool may_stream = true;  // Whether non-temporal stores would fill whole cache lines.
};

// A pixel's channels are a matrix of [groups, members], transposed a few whole vectors at a time.
struct Transposes : ShuffleRows {
  struct Move {
    int64_t from;
    int64_t to;
  };

  int vectors;       // In one transpose: 2, 4 or 8.
  bool interleaves;  // If false, it deinterleaves.
  // One move for each vector of each transpose. `moves_together` of them are done for one pixel
  // before the next, which is enough to complete the output's cache lines.
  std::vector<Move> moves;
  size_t moves_together;
  int64_t fetch_distance;
};

// Returns nothing unless the groups and their members divide into whole vectors.
std::optional<Transposes> PlanTransposes(const ShuffleRows& rows, int64_t vector_bytes);

// For any dtype, layout and group count: each piece of the output is put together from a few
// 16-byte windows of the input, by looking up their bytes.
struct ByteLookups : ShuffleRows {
  static constexpr int kPieceBytes = 32;
  static constexpr int kWindowBytes = 16;

  struct Window {
    std::array<uint8_t, kPieceBytes> indices;  // 0x80 where the piece takes nothing from it.
    int64_t offset;
  };
  // The last of a plane's row may overlap the one before it.
  struct Piece {
    int64_t offset;
    int first_window;
    int windows;
  };

  explicit ByteLookups(const ShuffleRows& rows);

  // Set if every 16 bytes of a row hold whole pixels. A window is then 32 bytes wide, and each half
  // of a piece reads its own half of the window.
  bool wide_windows;
  std::vector<Piece> pieces;
  std::vector<Window> windows;
};

}  // namespace opserve::simd

#endif  // OPSERVE_CORE_BACKENDS_CPU_SIMD_SHUFFLE_TABLES_H_
