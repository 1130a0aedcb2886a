#include "core/ops/shuffle.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/shuffle_loops.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kTaskBytes = kParallelElements * sizeof(float);
// For runs of at least this size, one memcpy each is efficient.
constexpr int64_t kLongRunBytes = 128;
// The permutation tables grow with the row, and pay off only if several rows use them.
constexpr int64_t kMaxPermutedRowBytes = 65536;
constexpr int64_t kMinPermutedRows = 4;
// An output this large would only evict the input, so it is written with non-temporal stores.
constexpr int64_t kStreamedBytes = 8 << 20;

// Copies `bytes` of each of the output's runs from `first` to `last`. A run is one channel of one
// row. `kBytes`, unless 0, is `bytes`.
template <int kBytes>
void CopyRuns(const ShuffleParams& shuffle, int64_t run_bytes, int64_t first, int64_t last,
              int64_t bytes, const char* in, char* out) {
  const int64_t members = shuffle.channels / shuffle.groups;
  const bool streams = shuffle.outer * shuffle.channels * run_bytes >= kStreamedBytes &&
                       (reinterpret_cast<intptr_t>(out) | run_bytes) % 16 == 0;
  int64_t group = first % shuffle.groups;
  int64_t member = first / shuffle.groups % members;
  int64_t row = first - first % shuffle.channels;
  for (int64_t run = first; run < last; ++run) {
    const char* const source = in + (row + group * members + member) * run_bytes;
    if (kBytes == 0 && streams) {
      StreamRun(source, out + run * run_bytes, bytes);
    } else {
      std::memcpy(out + run * run_bytes, source, kBytes > 0 ? kBytes : bytes);
    }
    if (++group < shuffle.groups) continue;
    group = 0;
    if (++member < members) continue;
    member = 0;
    row += shuffle.channels;
  }
  if (streams) hwy::FlushStream();
}

// Threads share out whole runs, or pieces of long ones.
template <int kBytes>
std::unique_ptr<Kernel> RunCopier(const ShuffleParams& shuffle, int64_t run_bytes) {
  return MakeKernel([shuffle, run_bytes](const KernelArgs& args) {
    const int64_t runs = shuffle.outer * shuffle.channels;
    const int64_t batch = CeilDiv(kTaskBytes, run_bytes);
    const int64_t across = CeilDiv(run_bytes, kTaskBytes);
    ParallelFor(CeilDiv(runs, batch) * across, runs * run_bytes > kTaskBytes, [&](int64_t task) {
      const int64_t first = task / across * batch;
      const int64_t start = task % across * kTaskBytes;
      CopyRuns<kBytes>(shuffle, run_bytes, first, std::min(first + batch, runs),
                       std::min(kTaskBytes, run_bytes - start), args.input<char>() + start,
                       args.output<char>() + start);
    });
    return absl::OkStatus();
  });
}

// The pixels at the end of each plane that are too few for a row.
void CopyRemainder(const ShuffleRows& rows, const uint8_t* in, uint8_t* out) {
  const int64_t first = rows.plane_bytes - rows.plane_bytes % rows.row_bytes;
  if (first == rows.plane_bytes) return;
  for (int64_t plane = 0; plane < rows.images * rows.planes; ++plane) {
    const uint8_t* const image = in + (plane - plane % rows.planes) * rows.plane_bytes;
    for (int64_t byte = first; byte < rows.plane_bytes; ++byte) {
      out[plane * rows.plane_bytes + byte] = image[rows.SourceOf(plane % rows.planes, byte)];
    }
  }
}

// Threads share out tiles, which take `tile_bytes` of each plane.
template <typename Tables>
std::unique_ptr<Kernel> RowPermuter(Tables tables,
                                    void (*permute)(const Tables&, const ShuffleTile&),
                                    int64_t tile_bytes) {
  return MakeKernel([tables = std::move(tables), permute, tile_bytes](const KernelArgs& args) {
    const auto* const in = args.input<uint8_t>();
    auto* const out = args.output<uint8_t>();
    const int64_t tile = RoundUp<int64_t>(CeilDiv(tile_bytes, tables.row_bytes), 4);
    const int64_t rows = tables.plane_bytes / tables.row_bytes;
    const int64_t image_bytes = tables.planes * tables.plane_bytes;
    const int64_t bytes = tables.images * image_bytes;
    const auto offsets = reinterpret_cast<intptr_t>(out) | tables.row_bytes | tables.plane_bytes;
    const bool streams =
        tables.may_stream && bytes >= kStreamedBytes && offsets % ByteLookups::kPieceBytes == 0;
    const int64_t across = CeilDiv(rows, tile);
    ParallelFor(tables.images * across, bytes > kTaskBytes, [&](int64_t task) {
      const int64_t image = task / across;
      const int64_t first = task % across * tile;
      const int64_t start = image * image_bytes + first * tables.row_bytes;
      const int64_t ahead =
          first + tile < rows ? tile * tables.row_bytes : (image + 1) * image_bytes - start;
      permute(tables, {in + start, out + start, std::min(tile, rows - first), ahead, streams});
    });
    CopyRemainder(tables, in, out);
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> PrepareRows(const ShuffleRows& rows) {
  if (std::optional<Transposes> transposes = PlanTransposes(rows, TransposedVectorBytes())) {
    return RowPermuter(*std::move(transposes), Transpose, kTaskBytes);
  }
  // Several planes of the output read each of the input's, so two tiles must fit in a cache.
  return RowPermuter(ByteLookups(rows), LookUp,
                     std::clamp<int64_t>(131072 / rows.planes, 1024, 8192));
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout layout) {
  ShuffleParams shuffle(problem, layout);
  if (shuffle.groups == 1 || shuffle.groups == shuffle.channels) {
    shuffle.inner = problem.input().elements();
    shuffle.outer = shuffle.channels = shuffle.lanes = shuffle.groups = 1;
  }
  const auto size = static_cast<int64_t>(SizeOf(problem.dtype()));
  const int64_t run_bytes = shuffle.inner * size;
  if (shuffle.lanes > 1 || (run_bytes < kLongRunBytes && shuffle.outer >= kMinPermutedRows &&
                            shuffle.channels * run_bytes <= kMaxPermutedRowBytes)) {
    return PrepareRows({shuffle, size});
  }
  if (run_bytes == 1) return RunCopier<1>(shuffle, run_bytes);
  if (run_bytes == 2) return RunCopier<2>(shuffle, run_bytes);
  if (run_bytes == 4) return RunCopier<4>(shuffle, run_bytes);
  return RunCopier<0>(shuffle, run_bytes);
}

// A blocked layout always needs tables, which grow with the number of channels.
bool Supports(const Problem& problem, Layout layout) {
  const ShuffleParams shuffle(problem, layout);
  return shuffle.lanes == 1 ||
         std::cmp_less_equal(shuffle.channels * SizeOf(problem.dtype()), kMaxPermutedRowBytes);
}

}  // namespace

void RegisterShuffleKernels(KernelRegistry& registry) {
  Register(registry, "shuffle", kAllDTypes, {"shuffle", Supports, Prepare, /*revision=*/3});
  registry.Prefer("shuffle", {Backend::kCpu});
}

}  // namespace opserve::simd
