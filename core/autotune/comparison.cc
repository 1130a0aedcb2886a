#include "core/autotune/comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve {
namespace {

constexpr size_t kMismatchesKept = 10;
constexpr int64_t kParallelElements = 1 << 16;

// Every value of a 16-bit float type, by its bits.
std::vector<float> ValuesOf(DType dtype) {
  std::vector<float> values(1 << 16);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bits = static_cast<uint16_t>(i);
    values[i] = static_cast<float>(LoadFloat(dtype, &bits, 0));
  }
  return values;
}

// Reads a tensor's elements. The common float types take no call, because every element of every
// tactic's output passes through here.
class Elements {
 public:
  explicit Elements(const Tensor& tensor) {
    if (!tensor) return;
    dtype_ = tensor.type().dtype;
    data_ = tensor.data();
    if (dtype_ != DType::kFloat16 && dtype_ != DType::kBFloat16) return;
    static const absl::NoDestructor kHalves(
        std::array{ValuesOf(DType::kFloat16), ValuesOf(DType::kBFloat16)});
    table_ = (*kHalves)[dtype_ == DType::kFloat16 ? 0 : 1].data();
  }

  explicit operator bool() const { return data_ != nullptr; }

  double operator[](int64_t position) const {
    if (table_ != nullptr) return table_[static_cast<const uint16_t*>(data_)[position]];
    return dtype_ == DType::kFloat32 ? static_cast<const float*>(data_)[position]
                                     : LoadFloat(dtype_, data_, position);
  }

 private:
  DType dtype_ = DType::kFloat32;
  const void* data_ = nullptr;
  const float* table_ = nullptr;
};

Shape IndexOf(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

std::string ElementText(const Tensor& tensor, int64_t position) {
  return IsFloat(tensor.type().dtype) ? FormatNumber(tensor.FloatAt(position))
                                      : IntegerText(tensor.type().dtype, tensor.data(), position);
}

// Compares parts of one output. Each thread has its own.
class Comparer {
 public:
  Comparer(size_t output, const Tensor& actual, const Tensor& expected, const Tolerance& tolerance)
      : output_(output),
        actual_(actual),
        expected_(expected),
        tolerance_(tolerance),
        got_(actual),
        want_(expected),
        filter_(tolerance.only_where_equal) {}

  // Compares expected[begin, end) with the elements of `actual` that lie `stride` apart from `at`.
  void CompareRun(int64_t begin, int64_t end, int64_t at, int64_t stride) {
    if (stride == 1 && SameBits(at, begin, end - begin)) return;
    for (int64_t i = begin; i < end; ++i, at += stride) {
      if (!Agrees(at, i)) AddMismatch(at, i);
    }
  }

  void AddTo(Comparison& total) {
    total.error = std::max(total.error, found_.error);
    total.mismatch_count += found_.mismatch_count;
    std::vector<Mismatch>& kept = total.mismatches;
    std::ranges::move(found_.mismatches, std::back_inserter(kept));
    std::ranges::sort(kept, {}, [](const Mismatch& x) { return std::pair(x.output, x.position); });
    kept.resize(std::min(kept.size(), kMismatchesKept));
  }

 private:
  bool SameBits(int64_t at, int64_t i, int64_t count) const {
    const size_t size = SizeOf(actual_.type().dtype);
    return std::memcmp(actual_.data() + at * size, expected_.data() + i * size, count * size) == 0;
  }

  bool Agrees(int64_t at, int64_t i) {
    const double got = got_[at];
    const double want = want_[i];
    // The bits also tell apart the signs of zero, and integers that are too large for a double.
    if (got == want) return tolerance_.relative > 0 || SameBits(at, i, 1);
    if (std::isnan(got) &&
        (std::isnan(want) || (tolerance_.nan_for_infinity && std::isinf(want)))) {
      return true;
    }
    if (filter_ && (filter_[i] != want || want == 0)) return true;
    const double error = std::abs(got - want) / (std::abs(want) + tolerance_.typical);
    if (std::isfinite(error)) found_.error = std::max(found_.error, error);
    return tolerance_.relative > 0 && error <= tolerance_.relative;
  }

  void AddMismatch(int64_t at, int64_t i) {
    ++found_.mismatch_count;
    if (found_.mismatches.size() == kMismatchesKept) return;
    found_.mismatches.push_back({output_, i, IndexOf(i, actual_.type().shape),
                                 ElementText(actual_, at), ElementText(expected_, i)});
  }

  size_t output_;
  const Tensor& actual_;
  const Tensor& expected_;
  const Tolerance& tolerance_;
  Elements got_;
  Elements want_;
  Elements filter_;
  Comparison found_;
};

}  // namespace

double ToleranceOf(DType dtype, MathMode math) {
  if (!IsFloat(dtype)) return 0;
  if (dtype == DType::kFloat64) return 1e-10;
  if (dtype == DType::kBFloat16) return 4e-2;
  // A Winograd tile of 4x4 multiplies the factors' rounding errors by about ten.
  if (math.approximation == Approximation::kInt16) return 2e-2;
  if (math.approximation == Approximation::kInt16LargeTiles) return 8e-2;
  if (math.approximation == Approximation::kInt8) return 8e-2;
  // TF32 has the digits of float16.
  return dtype == DType::kFloat16 || math.tf32 || math.approximates() ? 5e-3 : 5e-5;
}

double TypicalSize(const Tensor& tensor) {
  const int64_t count = tensor.type().elements();
  const Elements elements(tensor);
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double x = elements[i]; std::isfinite(x)) largest = std::max(largest, std::abs(x));
  }
  if (largest == 0) return 0;
  // The elements are scaled first, since the square of a float64 may overflow.
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double x = elements[i] / largest; std::isfinite(x)) squares += x * x;
  }
  return largest * std::sqrt(squares / static_cast<double>(count));
}

void CompareOutput(size_t output, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance, Comparison& comparison) {
  const TensorType& type = actual.type();
  comparison.bound = std::max(comparison.bound, tolerance.relative);
  comparison.elements += type.elements();
  if (type.elements() == 0) return;
  const bool plain = type.layout == Layout::kPlain;
  const int64_t lanes = plain ? 1 : Lanes(type.layout, type.shape[1]);
  const int64_t pixels = plain ? type.elements() : type.shape[2] * type.shape[3];
  // Taking a few pixels of every lane at a time keeps both layouts in the cache.
  const int64_t block = plain ? 4096 : 64;
  const int64_t blocks = CeilDiv(pixels, block);
  std::mutex mutex;
  ParallelPieces(type.elements() / (pixels * lanes) * blocks, type.elements() > kParallelElements,
                 [&](int64_t begin, int64_t end) {
                   Comparer comparer(output, actual, expected, tolerance);
                   for (int64_t piece = begin; piece < end; ++piece) {
                     const int64_t group = piece / blocks * lanes * pixels;
                     const int64_t first = piece % blocks * block;
                     const int64_t count = std::min(block, pixels - first);
                     for (int64_t lane = 0; lane < lanes; ++lane) {
                       const int64_t start = group + lane * pixels + first;
                       comparer.CompareRun(start, start + count, group + first * lanes + lane,
                                           lanes);
                     }
                   }
                   const std::scoped_lock lock(mutex);
                   comparer.AddTo(comparison);
                 });
}

std::string FindMismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  Comparison comparison;
  CompareOutput(0, actual, expected, tolerance, comparison);
  if (comparison.mismatches.empty()) return "";
  const int64_t i = comparison.mismatches.front().position;
  const double got = actual.FloatAt(PositionIn(actual.type().layout, actual.type().shape, i));
  return absl::StrCat("element ", i, " is ", got, " instead of ", expected.FloatAt(i));
}

int64_t PositionIn(Layout layout, const Shape& shape, int64_t position) {
  if (layout == Layout::kPlain) return position;
  const int64_t pixels = shape[2] * shape[3];
  const int64_t lanes = Lanes(layout, shape[1]);
  const int64_t plane = position / pixels;
  return (plane / lanes * pixels + position % pixels) * lanes + plane % lanes;
}

}  // namespace opserve
