#include "core/ops/recurrent.h"

#include <algorithm>

#include "core/backends/cpu/simd/products.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/backends/cpu/simd/vector_math.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

using Cell = RecurrenceParams::Cell;
using Kind = Pointwise::Kind;

void Apply(Kind kind, float* values, int64_t count) { ApplyUnary({kind}, values, values, count); }

void Apply(Kind kind, float* values, const float* others, int64_t count) {
  ApplyBinary(kind, values, others, values, count);
}

// Some sequences in one direction. One thread takes them through all steps, so that steps need no
// synchronisation and the weights stay in its cache. The states live in their outputs.
class Block {
 public:
  Block(const RecurrenceParams& p, const KernelArgs& args, int64_t direction, int64_t first,
        int64_t rows)
      : p_(p),
        args_(args),
        direction_(direction),
        first_(first),
        rows_(rows),
        weight_(args.input<float>(1) + direction * p.width * p.hidden),
        bias_(args.input<float>(2) + direction * p.width),
        hidden_(args.output<float>(1) + Offset(p.hidden)),
        cell_(args.output<float>(2) + Offset(p.hidden)),
        sums_(static_cast<float*>(args.scratch) + Offset(p.width)) {}

  void Run(const int64_t* lengths) const {
    const int64_t size = p_.hidden;
    Initialize(hidden_, p_.initial_hidden);
    Initialize(cell_, p_.initial_cell);
    const auto length = [&](int64_t row) {
      return lengths == nullptr ? p_.steps : lengths[first_ + row];
    };
    const bool resets_first = p_.cell == Cell::kGru && !p_.linear_before_reset;
    for (int64_t step = 0; step < p_.steps; ++step) {
      const int64_t time = p_.TimeAt(direction_, step);
      DotProducts(hidden_, rows_, weight_, resets_first ? p_.new_gate : p_.width, size, bias_,
                  sums_, p_.width);
      for (int64_t row = 0; row < rows_; ++row) {
        const int64_t position = (time * p_.batch + first_ + row) * p_.directions + direction_;
        float* out = args_.output<float>() + position * size;
        if (time < length(row)) {
          Step(args_.input<float>() + position * p_.width, row, out);
          std::copy_n(out, size, hidden_ + row * size);
        } else {
          std::fill_n(out, size, 0.0F);
        }
      }
    }
    for (int64_t row = 0; row < rows_; ++row) {
      if (!p_.onnx || length(row) > 0) continue;
      for (float* state : {hidden_, cell_}) std::fill_n(state + row * size, size, 0.0F);
    }
  }

 private:
  int64_t Offset(int64_t row_size) const { return (direction_ * p_.batch + first_) * row_size; }

  void Initialize(float* state, int input) const {
    if (input < 0) {
      std::fill_n(state, rows_ * p_.hidden, 0.0F);
    } else {
      std::copy_n(args_.input<float>(input) + Offset(p_.hidden), rows_ * p_.hidden, state);
    }
  }

  void Step(const float* input, int64_t row, float* out) const {
    float* sums = sums_ + row * p_.width;
    if (p_.cell == Cell::kLstm) {
      LstmStep(input, sums, cell_ + row * p_.hidden, out);
    } else if (p_.cell == Cell::kGru) {
      GruStep(input, sums, hidden_ + row * p_.hidden, out);
    } else {
      ApplyBinary(Kind::kAdd, input, sums, out, p_.hidden);
      Apply(p_.cell == Cell::kTanh ? Kind::kTanh : Kind::kRelu, out, p_.hidden);
    }
  }

  void LstmStep(const float* input, float* sums, float* cell, float* out) const {
    const int64_t size = p_.hidden;
    Apply(Kind::kAdd, sums, input, p_.width);
    for (int64_t gate = 0; gate < p_.width; gate += size) {
      Apply(gate == p_.new_gate ? Kind::kTanh : Kind::kSigmoid, sums + gate, size);
    }
    Apply(Kind::kMul, sums + p_.new_gate, sums + p_.input_gate, size);
    Apply(Kind::kMul, cell, sums + p_.forget_gate, size);
    Apply(Kind::kAdd, cell, sums + p_.new_gate, size);
    ApplyUnary({Kind::kTanh}, cell, out, size);
    Apply(Kind::kMul, out, sums + p_.output_gate, size);
  }

  void GruStep(const float* input, float* sums, const float* hidden, float* out) const {
    const int64_t size = p_.hidden;
    float* new_gate = sums + p_.new_gate;
    Apply(Kind::kAdd, sums, input, 2 * size);
    Apply(Kind::kSigmoid, sums, 2 * size);
    if (p_.linear_before_reset) {
      Apply(Kind::kMul, new_gate, sums + p_.reset_gate, size);
    } else {
      ApplyBinary(Kind::kMul, hidden, sums + p_.reset_gate, out, size);
      DotProducts(out, 1, weight_ + p_.new_gate * size, size, size, bias_ + p_.new_gate, new_gate,
                  size);
    }
    Apply(Kind::kAdd, new_gate, input + p_.new_gate, size);
    Apply(Kind::kTanh, new_gate, size);
    ApplyBinary(Kind::kSub, hidden, new_gate, out, size);
    Apply(Kind::kMul, out, sums + p_.update_gate, size);
    Apply(Kind::kAdd, out, new_gate, size);
  }

  const RecurrenceParams& p_;
  const KernelArgs& args_;
  const int64_t direction_;
  const int64_t first_;
  const int64_t rows_;
  const float* const weight_;
  const float* const bias_;
  float* const hidden_;
  float* const cell_;
  float* const sums_;
};

bool Supports(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && problem.Find("Peepholes") < 0;
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout /*layout*/) {
  const RecurrenceParams p(problem);
  return MakeKernel(
      [p](const KernelArgs& args) -> absl::Status {
        const int64_t* lengths = p.lengths < 0 ? nullptr : args.input<int64_t>(p.lengths);
        ABSL_RETURN_IF_ERROR(p.CheckLengths(lengths));
        const int64_t rows = CeilDiv(p.batch, CeilDiv<int64_t>(TeamShares(), p.directions));
        const int64_t blocks = CeilDiv(p.batch, rows);
        ParallelFor(p.directions * blocks, [&](int64_t task) {
          const int64_t first = task % blocks * rows;
          Block(p, args, task / blocks, first, std::min(rows, p.batch - first)).Run(lengths);
        });
        return absl::OkStatus();
      },
      p.directions* p.batch* p.width * sizeof(float));
}

}  // namespace

void RegisterRecurrentKernels(KernelRegistry& registry) {
  Register(registry, "recurrence", kFloat32Only, {"recurrence", Supports, Prepare});
}

}  // namespace opserve::simd
