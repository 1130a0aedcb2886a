#include <algorithm>
#include <complex>
#include <numbers>
#include <span>

#include "core/backends/reference/provider.h"

namespace opserve::reference {
namespace {

using Complex = std::complex<double>;

size_t TransformBytes(const Problem& problem) {
  return 4 * problem.attrs.IntList("length")[0] * sizeof(Complex);
}

// A mixed-radix transform of one line at a time, in scratch memory.
class Transform {
 public:
  Transform(const Problem& problem, const KernelArgs& args, bool inverse)
      : length_(problem.attrs.IntList("length")[0]),
        roots_(static_cast<Complex*>(args.scratch)),
        line_(roots_ + length_),
        result_(line_ + length_) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi / length_;
    for (int64_t i = 0; i < length_; ++i) roots_[i] = std::polar(1.0, angle * i);
  }

  std::span<Complex> line() const { return {line_, line_ + length_}; }

  const Complex* Run() const {
    Split(line_, length_, result_, result_ + length_);
    return result_;
  }

 private:
  // Transforms `count` values that lie length_ / count apart.
  void Split(const Complex* in, int64_t count, Complex* out, Complex* spare) const {
    if (count == 1) {
      *out = *in;
      return;
    }
    int64_t radix = 2;
    while (count % radix != 0) ++radix;
    const int64_t stride = length_ / count;
    const int64_t part = count / radix;
    for (int64_t j = 0; j < radix; ++j) Split(in + j * stride, part, spare + j * part, out);
    for (int64_t k = 0; k < count; ++k) {
      out[k] = spare[k % part];
      for (int64_t j = 1; j < radix; ++j) {
        out[k] += spare[j * part + k % part] * roots_[j * k % count * stride];
      }
    }
  }

  int64_t length_;
  Complex* roots_;
  Complex* line_;
  Complex* result_;  // Followed by as much spare room.
};

Complex Load(const Problem& problem, const KernelArgs& args, int64_t index) {
  const Reader in(problem, args);
  if (problem.input().shape.back() == 1) return in.Float(index);
  return {in.Float(2 * index), in.Float(2 * index + 1)};
}

void Store(const Problem& problem, const KernelArgs& args, int64_t index, Complex value) {
  const Writer out(problem, args);
  const int64_t parts = problem.output().shape.back();
  out.SetFloat(parts * index, value.real());
  if (parts == 2) out.SetFloat(2 * index + 1, value.imag());
}

absl::Status Dft(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.output().shape;
  const int64_t axis = problem.attrs.Int("axis");
  const int64_t inner = ProductAfter(shape, axis) / shape.back();
  const int64_t size = problem.input().shape[axis];
  const bool inverse = problem.attrs.Bool("inverse");
  const Transform transform(problem, args, inverse);
  const std::span<Complex> line = transform.line();
  const int64_t length = std::ssize(line);
  const int64_t given = shape.back() == 1 ? length / 2 + 1 : length;
  for (int64_t index = 0; index < ProductBefore(shape, axis) * inner; ++index) {
    const auto at = [&](int64_t i, int64_t extent) {
      return (index / inner * extent + i) * inner + index % inner;
    };
    for (int64_t i = 0; i < given; ++i) line[i] = i < size ? Load(problem, args, at(i, size)) : 0;
    for (int64_t i = given; i < length; ++i) line[i] = std::conj(line[length - i]);
    const Complex* result = transform.Run();
    for (int64_t i = 0; i < shape[axis]; ++i) {
      Store(problem, args, at(i, shape[axis]), result[i] / (inverse ? length : 1.0));
    }
  }
  return absl::OkStatus();
}

absl::Status ShortTimeDft(const Problem& problem, const KernelArgs& args) {
  const Shape& shape = problem.output().shape;
  const int window = problem.Find("Window");
  const Transform transform(problem, args, /*inverse=*/false);
  const std::span<Complex> line = transform.line();
  for (int64_t frame = 0; frame < shape[0] * shape[1]; ++frame) {
    const int64_t first =
        frame / shape[1] * problem.input().shape[1] + frame % shape[1] * problem.attrs.Int("step");
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      line[i] = Load(problem, args, first + i);
      if (window >= 0) line[i] *= Reader(problem, args, window).Float(i);
    }
    const Complex* result = transform.Run();
    for (int64_t i = 0; i < shape[2]; ++i) Store(problem, args, frame * shape[2] + i, result[i]);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterFourierKernels(KernelRegistry& registry) {
  Register(registry, "dft", kFloatDTypes, Dft, TransformBytes);
  Register(registry, "short_time_dft", kFloatDTypes, ShortTimeDft, TransformBytes);
}

}  // namespace opserve::reference
