#include "core/tensor/layout.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace opserve {
namespace {

template <size_t kSize>
void Convert(const Shape& shape, int64_t in_lanes, const std::byte* in, int64_t out_lanes,
             std::byte* out) {
  // Taking a few pixels of every channel at a time keeps both layouts in the cache.
  constexpr int64_t kBlock = 64;
  const int64_t pixels = shape[2] * shape[3];
  for (int64_t first = 0; first < pixels; first += kBlock) {
    const int64_t end = std::min(first + kBlock, pixels);
    for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
      const int64_t in_start = plane / in_lanes * in_lanes * pixels + plane % in_lanes;
      const int64_t out_start = plane / out_lanes * out_lanes * pixels + plane % out_lanes;
      for (int64_t pixel = first; pixel < end; ++pixel) {
        std::memcpy(out + (out_start + pixel * out_lanes) * kSize,
                    in + (in_start + pixel * in_lanes) * kSize, kSize);
      }
    }
  }
}

}  // namespace

std::string_view Name(Layout layout) {
  constexpr std::array<std::string_view, 5> kNames = {"plain", "nhwc", "nChw8c", "nChw16c",
                                                      "nChw32c"};
  return kNames[static_cast<size_t>(layout)];
}

bool Fits(Layout layout, const Shape& shape) {
  if (layout == Layout::kPlain) return true;
  return shape.size() == 4 && shape[1] > 0 && shape[1] % Lanes(layout, shape[1]) == 0;
}

int64_t Lanes(Layout layout, int64_t channels) {
  const std::array<int64_t, 5> lanes = {1, channels, 8, 16, 32};
  return lanes[static_cast<size_t>(layout)];
}

bool SameOrder(Layout a, Layout b, const Shape& shape) {
  return a == b || shape[2] * shape[3] <= 1 || Lanes(a, shape[1]) == Lanes(b, shape[1]);
}

void ConvertLayout(const Shape& shape, size_t element_size, Layout from, const void* source,
                   Layout to, void* target) {
  const auto* in = static_cast<const std::byte*>(source);
  auto* out = static_cast<std::byte*>(target);
  if (SameOrder(from, to, shape)) {
    std::copy_n(in, Product(shape) * element_size, out);
    return;
  }
  constexpr std::array kBySize = {Convert<1>, Convert<2>, Convert<4>, Convert<8>};
  kBySize[std::countr_zero(element_size)](shape, Lanes(from, shape[1]), in, Lanes(to, shape[1]),
                                          out);
}

}  // namespace opserve
