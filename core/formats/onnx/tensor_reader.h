#ifndef OPSERVE_CORE_FORMATS_ONNX_TENSOR_READER_H_
#define OPSERVE_CORE_FORMATS_ONNX_TENSOR_READER_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/tensor/tensor.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace opserve::onnx_import {

// Reads tensors in each of ONNX's encodings, straight from the uploaded bytes, which must outlive
// it. Thread-safe.
class TensorReader {
 public:
  // `files` are the model, as given to WithoutLargeTensors, and then its external data.
  TensorReader(std::span<const ModelFile> files, HostAllocator& allocator);

  absl::StatusOr<Tensor> Read(const onnx::TensorProto& proto) const;
  absl::StatusOr<Tensor> Read(const onnx::SparseTensorProto& proto) const;

  // For int4 and uint4, which become int8 and uint8.
  static bool HasFourBits(const onnx::TensorProto& proto);
  absl::StatusOr<Tensor> ReadFourBits(const onnx::TensorProto& proto) const;

 private:
  absl::StatusOr<Tensor> ReadAs(const onnx::TensorProto& proto, const TensorType& type) const;
  absl::StatusOr<std::string_view> ExternalBytes(const onnx::TensorProto& proto,
                                                 const TensorType& type) const;

  std::string_view model_;
  absl::flat_hash_map<std::string, std::string_view> external_;
  HostAllocator& allocator_;
};

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_TENSOR_READER_H_
