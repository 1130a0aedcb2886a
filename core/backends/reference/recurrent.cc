#include "core/ops/recurrent.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

using Cell = RecurrenceParams::Cell;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// The state of one sequence in one direction.
class Sequence {
 public:
  Sequence(const Problem& problem, const KernelArgs& args, int64_t direction, int64_t row)
      : problem_(problem), args_(args), p_(problem), direction_(direction), row_(row) {
    for (int64_t i = 0; i < p_.hidden; ++i) {
      hidden_.push_back(Load(p_.initial_hidden, StateOffset() + i));
      cell_.push_back(Load(p_.initial_cell, StateOffset() + i));
    }
  }

  void Run(int64_t length) {
    for (int64_t step = 0; step < p_.steps; ++step) {
      const int64_t time = p_.TimeAt(direction_, step);
      position_ = (time * p_.batch + row_) * p_.directions + direction_;
      if (time < length) Step();
      Store(0, position_ * p_.hidden, hidden_, time >= length);
    }
    Store(1, StateOffset(), hidden_, p_.onnx && length == 0);
    Store(2, StateOffset(), cell_, p_.onnx && length == 0);
  }

 private:
  int64_t StateOffset() const { return (direction_ * p_.batch + row_) * p_.hidden; }

  double Load(int input, int64_t index) const {
    return input < 0 ? 0 : Reader(problem_, args_, input).Float(index);
  }

  void Store(size_t output, int64_t offset, const Floats& values, bool zeros) const {
    const Writer out(problem_, args_, output);
    for (int64_t i = 0; i < p_.hidden; ++i) out.SetFloat(offset + i, zeros ? 0 : values[i]);
  }

  double FromInput(int64_t unit) const { return Load(0, position_ * p_.width + unit); }

  double FromState(int64_t unit, const Floats& state) const {
    const int64_t line = direction_ * p_.width + unit;
    double sum = Load(2, line);
    for (int64_t k = 0; k < p_.hidden; ++k) sum += Load(1, line * p_.hidden + k) * state[k];
    return sum;
  }

  void Step() {
    const Floats before = hidden_;
    const auto gate = [&](int64_t unit) { return FromInput(unit) + FromState(unit, before); };
    Floats reset(p_.hidden);
    Floats after_reset(p_.hidden);
    for (int64_t i = 0; p_.cell == Cell::kGru && i < p_.hidden; ++i) {
      reset[i] = Sigmoid(gate(p_.reset_gate + i));
      after_reset[i] = reset[i] * before[i];
    }
    for (int64_t i = 0; i < p_.hidden; ++i) {
      if (p_.cell == Cell::kLstm) {
        const auto peephole_gate = [&](int64_t start, int peephole) {
          const double weight = Load(p_.peepholes, (direction_ * 3 + peephole) * p_.hidden + i);
          return Sigmoid(gate(start + i) + weight * cell_[i]);
        };
        cell_[i] = peephole_gate(p_.forget_gate, 2) * cell_[i] +
                   peephole_gate(p_.input_gate, 0) * std::tanh(gate(p_.new_gate + i));
        hidden_[i] = peephole_gate(p_.output_gate, 1) * std::tanh(cell_[i]);
      } else if (p_.cell == Cell::kGru) {
        const int64_t unit = p_.new_gate + i;
        const double memory = p_.linear_before_reset ? reset[i] * FromState(unit, before)
                                                     : FromState(unit, after_reset);
        const double update = Sigmoid(gate(p_.update_gate + i));
        hidden_[i] = update * before[i] + (1 - update) * std::tanh(FromInput(unit) + memory);
      } else {
        hidden_[i] = p_.cell == Cell::kTanh ? std::tanh(gate(i)) : std::max(gate(i), 0.0);
      }
    }
  }

  const Problem& problem_;
  const KernelArgs& args_;
  const RecurrenceParams p_;
  const int64_t direction_;
  const int64_t row_;
  int64_t position_ = 0;  // Among the rows of Gates.
  Floats hidden_;
  Floats cell_;
};

absl::Status Recurrence(const Problem& problem, const KernelArgs& args) {
  const RecurrenceParams p(problem);
  const int64_t* lengths = p.lengths < 0 ? nullptr : args.input<int64_t>(p.lengths);
  ABSL_RETURN_IF_ERROR(p.CheckLengths(lengths));
  ParallelFor(p.directions * p.batch, [&](int64_t task) {
    const int64_t row = task % p.batch;
    Sequence(problem, args, task / p.batch, row).Run(lengths == nullptr ? p.steps : lengths[row]);
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterRecurrentKernels(KernelRegistry& registry) {
  Register(registry, "recurrence", kFloatDTypes, Recurrence);
}

}  // namespace opserve::reference
