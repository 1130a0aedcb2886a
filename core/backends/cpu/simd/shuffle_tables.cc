#include "core/backends/cpu/simd/shuffle_tables.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/numbers.h"

namespace opserve::simd {
namespace {

constexpr uint8_t kNoIndex = 0x80;

// Covers the piece's sources with as few windows as can be, none of which leaves its row.
void AddPiece(ByteLookups& lookups, int64_t plane, int64_t offset) {
  std::array<std::pair<int64_t, int>, ByteLookups::kPieceBytes> sources;
  for (int i = 0; i < ByteLookups::kPieceBytes; ++i) {
    const int byte = lookups.wide_windows ? i % ByteLookups::kWindowBytes : i;
    sources[i] = {lookups.SourceOf(plane, offset + byte), i};
  }
  std::ranges::sort(sources);
  std::vector<ByteLookups::Window>& windows = lookups.windows;
  ByteLookups::Piece piece{plane * lookups.plane_bytes + offset, static_cast<int>(windows.size()),
                           0};
  for (const auto& [source, position] : sources) {
    if (piece.windows == 0 || source >= windows.back().offset + ByteLookups::kWindowBytes) {
      const int64_t row_end = source - source % lookups.plane_bytes + lookups.row_bytes;
      const int64_t width = ByteLookups::kWindowBytes * (lookups.wide_windows ? 2 : 1);
      windows.push_back({.offset = std::min(source, row_end - width)});
      windows.back().indices.fill(kNoIndex);
      ++piece.windows;
    }
    windows.back().indices[position] = static_cast<uint8_t>(source - windows.back().offset);
  }
  lookups.pieces.push_back(piece);
}

// How many vectors of `lanes` elements one transpose of [groups, members] interleaves, or 0.
int VectorsFor(int64_t groups, int64_t members, int64_t lanes) {
  const auto is_built = [](int64_t count) { return count == 2 || count == 4 || count == 8; };
  if (members % lanes != 0) return 0;
  if (is_built(groups)) return static_cast<int>(groups);
  return groups % lanes == 0 && is_built(lanes) ? static_cast<int>(lanes) : 0;
}

}  // namespace

ShuffleRows::ShuffleRows(const ShuffleParams& shuffle, int64_t element_bytes)
    : shuffle(shuffle),
      images(shuffle.lanes > 1 ? shuffle.outer : 1),
      planes(shuffle.lanes > 1 ? shuffle.channels / shuffle.lanes : 1),
      element_bytes(shuffle.lanes > 1 ? element_bytes : element_bytes * shuffle.inner),
      pixel_bytes(shuffle.channels / planes * this->element_bytes),
      row_bytes(pixel_bytes >= ByteLookups::kPieceBytes
                    ? pixel_bytes
                    : std::lcm(pixel_bytes, ByteLookups::kPieceBytes)),
      plane_bytes(pixel_bytes * (shuffle.lanes > 1 ? shuffle.inner : shuffle.outer)) {}

int64_t ShuffleRows::OffsetOf(int64_t channel) const {
  const int64_t lanes = shuffle.channels / planes;
  return channel / lanes * plane_bytes + channel % lanes * element_bytes;
}

int64_t ShuffleRows::SourceOf(int64_t plane, int64_t byte) const {
  const int64_t in_pixel = byte % pixel_bytes;
  const int64_t channel = (plane * pixel_bytes + in_pixel) / element_bytes;
  return OffsetOf(shuffle.SourceOf(channel)) + (byte - in_pixel) + in_pixel % element_bytes;
}

std::optional<Transposes> PlanTransposes(const ShuffleRows& rows, int64_t vector_bytes) {
  if (4 % rows.element_bytes != 0 || rows.row_bytes != rows.pixel_bytes) return std::nullopt;
  const int64_t lanes = vector_bytes / rows.element_bytes;
  int64_t groups = rows.shuffle.groups;
  int64_t members = rows.shuffle.channels / groups;
  // A shuffle with few members per group is the inverse of one with that few groups.
  const bool interleaves = VectorsFor(groups, members, lanes) > 0;
  if (!interleaves) std::swap(groups, members);
  Transposes plan{rows, VectorsFor(groups, members, lanes), interleaves};
  if (plan.vectors == 0) return std::nullopt;
  for (int64_t member = 0; member < members; member += lanes) {
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t i = group % plan.vectors;
      const int64_t apart = rows.OffsetOf(group * members + member);
      const int64_t interleaved = rows.OffsetOf(
          plan.vectors == groups ? member * groups + i * lanes : (member + i) * groups + group - i);
      plan.moves.push_back({interleaves ? apart : interleaved, interleaves ? interleaved : apart});
    }
  }
  const size_t per_pixel = plan.vectors * (rows.pixel_bytes / vector_bytes);
  plan.moves_together = std::gcd(plan.moves.size(), per_pixel);
  plan.may_stream = rows.planes == 1 || plan.vectors == 2;
  plan.fetch_distance = RoundUp<int64_t>(rows.planes == 1 ? 4096 : 512, rows.row_bytes);
  return plan;
}

ByteLookups::ByteLookups(const ShuffleRows& rows)
    : ShuffleRows(rows), wide_windows(kWindowBytes % rows.pixel_bytes == 0) {
  if (plane_bytes < row_bytes) return;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t offset = 0; offset < row_bytes; offset += kPieceBytes) {
      AddPiece(*this, plane, std::min(offset, row_bytes - kPieceBytes));
    }
  }
}

}  // namespace opserve::simd
