#ifndef OPSERVE_CORE_TENSOR_LAYOUT_H_
#define OPSERVE_CORE_TENSOR_LAYOUT_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "core/tensor/shape.h"

namespace opserve {

// How a tensor's elements lie in memory. Its shape is always the logical one: [N,C,H,W] for an
// image in any layout. No layout has padding.
enum class Layout : uint8_t {
  kPlain,         // Row-major.
  kChannelsLast,  // [N,H,W,C]
  kBlocked8,      // [N,C/8,H,W,8]
  kBlocked16,     // [N,C/16,H,W,16]
  kBlocked32,     // [N,C/32,H,W,32]
};

inline constexpr std::array kAllLayouts = {Layout::kPlain, Layout::kChannelsLast, Layout::kBlocked8,
                                           Layout::kBlocked16, Layout::kBlocked32};
// The layouts offered to a kernel that registers for any layout. It gets one of the others only by
// registering for it explicitly.
inline constexpr std::array kCommonLayouts = {Layout::kPlain, Layout::kChannelsLast,
                                              Layout::kBlocked8, Layout::kBlocked16};

std::string_view Name(Layout layout);

// Whether a tensor of this shape can have the layout. Every layout but kPlain needs rank 4.
bool Fits(Layout layout, const Shape& shape);

// How many channels of one pixel lie side by side. Every layout of an image is
// [N, C/lanes, H, W, lanes].
int64_t Lanes(Layout layout, int64_t channels);

// Whether two layouts that fit the shape put every element in the same place.
bool SameOrder(Layout a, Layout b, const Shape& shape);

// Copies elements of `element_size` bytes from one layout to another. It is simple, not fast.
void ConvertLayout(const Shape& shape, size_t element_size, Layout from, const void* source,
                   Layout to, void* target);

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_LAYOUT_H_
