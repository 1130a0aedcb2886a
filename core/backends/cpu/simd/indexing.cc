// Gathering rows by index, and padding, for any dtype.

#include <algorithm>
#include <utility>

#include "core/backends/cpu/simd/provider.h"
#include "core/kernel/parallel.h"
#include "core/ops/channels_last.h"
#include "core/ops/gather.h"
#include "core/ops/padding.h"

namespace opserve::simd {
namespace {

// Calls make(T()) with an unsigned type as large as the dtype.
template <typename Make>
std::unique_ptr<Kernel> ForElementSize(DType dtype, const Make& make) {
  if (SizeOf(dtype) == 1) return make(uint8_t{});
  if (SizeOf(dtype) == 2) return make(uint16_t{});
  if (SizeOf(dtype) == 4) return make(uint32_t{});
  return make(uint64_t{});
}

template <typename T, typename Index>
absl::Status TakeRows(const RowGather& gather, const KernelArgs& args) {
  const auto* const index = args.input<Index>(1);
  for (int64_t i = 0; i < gather.picks; ++i) {
    if (index[i] < gather.lowest || index[i] >= gather.rows) {
      return ResolveIndex(gather.index_slot, index[i], gather.lowest, gather.rows).status();
    }
  }
  const int64_t width = gather.row_elements;
  const bool parallel = gather.blocks * gather.picks * width >= kParallelElements;
  ParallelFor(gather.blocks * gather.picks, parallel, [&](int64_t task) {
    const int64_t block = task / gather.picks;
    const int64_t i = task % gather.picks;
    const int64_t row = index[i] < 0 ? index[i] + gather.rows : index[i];
    const T* const in = args.input<T>() + (block * gather.rows + row) * width;
    T* const out = args.output<T>() + (block * gather.picks + i) * width;
    if (row == gather.zero_row) {
      std::fill_n(out, width, T{});
    } else if (width == 1) {
      *out = *in;
    } else {
      std::copy_n(in, width, out);
    }
  });
  return absl::OkStatus();
}

std::unique_ptr<Kernel> PrepareTake(const Problem& problem, Layout /*layout*/) {
  const bool wide = problem.input(1).dtype == DType::kInt64;
  return ForElementSize(problem.dtype(), [&]<typename T>(T /*element*/) {
    return MakeKernel([gather = RowGatherOf(problem), wide](const KernelArgs& args) {
      return wide ? TakeRows<T, int64_t>(gather, args) : TakeRows<T, int32_t>(gather, args);
    });
  });
}

// A pad in memory order, up to its last padded axis. The axes after that make one cell.
struct Border {
  PadMode mode;
  Shape from;
  Shape to;
  Shape before;
  int64_t cell = 1;
};

Border BorderOf(const Problem& problem, Layout layout) {
  Border border{PadModeFromName(problem.attrs.String("mode")), problem.input().shape,
                problem.output().shape, problem.attrs.IntList("before")};
  if (layout == Layout::kChannelsLast) {
    for (Shape* dims : {&border.from, &border.to, &border.before}) {
      *dims = Permute(*dims, kNchwToNhwc);
    }
  }
  while (border.to.size() > 1 && border.to.back() == border.from.back()) {
    border.cell *= border.to.back();
    for (Shape* dims : {&border.from, &border.to, &border.before}) dims->pop_back();
  }
  return border;
}

// The input row that an output row repeats, or -1 if it is all constant.
int64_t SourceRow(const Border& border, int64_t row) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t axis = border.to.size() - 1; axis-- > 0; row /= border.to[axis]) {
    const int64_t entry =
        PadSource(border.mode, row % border.to[axis] - border.before[axis], border.from[axis]);
    if (entry < 0) return -1;
    source += entry * stride;
    stride *= border.from[axis];
  }
  return source;
}

template <typename T>
void PadRow(const Border& border, const T* in, T constant, T* out) {
  const int64_t cell = border.cell;
  const int64_t size = border.from.back();
  const int64_t before = border.before.back();
  const auto fill = [&](int64_t begin, int64_t end) {
    if (border.mode == PadMode::kConstant) {
      std::fill(out + begin * cell, out + end * cell, constant);
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(in + PadSource(border.mode, i - before, size) * cell, cell, out + i * cell);
    }
  };
  fill(0, before);
  std::copy_n(in, size * cell, out + before * cell);
  fill(before + size, border.to.back());
}

template <typename T>
absl::Status Pad(const Border& border, const KernelArgs& args) {
  const int64_t rows = Product(border.to) / border.to.back();
  const int64_t width = border.to.back() * border.cell;
  const T constant = *args.input<T>(1);
  ParallelFor(rows, rows * width >= kParallelElements, [&](int64_t row) {
    T* const out = args.output<T>() + row * width;
    if (const int64_t source = SourceRow(border, row); source < 0) {
      std::fill_n(out, width, constant);
    } else {
      PadRow(border, args.input<T>() + source * border.from.back() * border.cell, constant, out);
    }
  });
  return absl::OkStatus();
}

std::unique_ptr<Kernel> PreparePad(const Problem& problem, Layout layout) {
  return ForElementSize(problem.dtype(), [&]<typename T>(T /*element*/) {
    return MakeKernel([border = BorderOf(problem, layout)](const KernelArgs& args) {
      return Pad<T>(border, args);
    });
  });
}

bool SupportsPad(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain ||
         (layout == Layout::kChannelsLast && problem.input().rank() == 4 &&
          Fits(layout, problem.input().shape) && Fits(layout, problem.output().shape));
}

}  // namespace

void RegisterIndexingKernels(KernelRegistry& registry) {
  for (const char* op : {"take", "lookup_table_v2"}) {
    Register(registry, op, kAllDTypes, {op, IsPlain, PrepareTake});
  }
  Register(registry, "pad", kAllDTypes, {"pad", SupportsPad, PreparePad});
}

}  // namespace opserve::simd
