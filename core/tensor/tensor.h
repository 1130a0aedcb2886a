#ifndef OPSERVE_CORE_TENSOR_TENSOR_H_
#define OPSERVE_CORE_TENSOR_TENSOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/tensor/dtype.h"
#include "core/tensor/layout.h"
#include "core/tensor/memory.h"
#include "core/tensor/shape.h"

namespace opserve {

// Everything about a tensor but its elements.
struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  Layout layout = Layout::kPlain;

  int64_t rank() const { return std::ssize(shape); }
  int64_t elements() const { return Product(shape); }
  size_t bytes() const { return elements() * SizeOf(dtype); }

  TensorType WithShape(Shape other) const { return {dtype, std::move(other)}; }
  TensorType WithLayout(Layout other) const { return {dtype, shape, other}; }

  bool operator==(const TensorType&) const = default;
};

// Such as "float32[1,3,224,224]", followed by ":nhwc" for a layout other than the plain one.
std::string ToString(const TensorType& type);

// Checks a type that came from outside, after which elements() and bytes() are safe.
absl::Status Validate(const TensorType& type);

// Host memory with a type. Copies share the bytes. Once they are filled nothing may change them, so
// any thread may read them.
class Tensor {
 public:
  Tensor() = default;
  Tensor(TensorType type, Buffer buffer) : type_(std::move(type)), buffer_(std::move(buffer)) {}

  static absl::StatusOr<Tensor> Allocate(TensorType type, HostAllocator& allocator,
                                         std::string_view purpose);

  // False for a default-constructed tensor.
  explicit operator bool() const { return buffer_ != nullptr; }

  const TensorType& type() const { return type_; }
  const Buffer& buffer() const { return buffer_; }
  std::byte* data() const { return buffer_.get(); }
  std::string_view bytes() const { return {as<const char>(), type_.bytes()}; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(buffer_.get());
  }

  double FloatAt(int64_t index) const { return LoadFloat(type_.dtype, data(), index); }
  int64_t IntAt(int64_t index) const { return LoadInt(type_.dtype, data(), index); }

 private:
  TensorType type_;
  Buffer buffer_;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

}  // namespace opserve

#endif  // OPSERVE_CORE_TENSOR_TENSOR_H_
