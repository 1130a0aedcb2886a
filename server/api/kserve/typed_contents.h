#ifndef OPSERVE_SERVER_API_KSERVE_TYPED_CONTENTS_H_
#define OPSERVE_SERVER_API_KSERVE_TYPED_CONTENTS_H_

#include "core/tensor/tensor.h"
#include "inference/infer.pb.h"

// Converts between tensors and InferTensorContents, which holds elements as lists of numbers. The
// 16-bit floats have no such form.

namespace opserve::kserve {

bool HasTypedForm(DType dtype);

// Counts the elements in all of its fields.
int64_t CountElements(const inference::InferTensorContents& contents);

// Checks the field, the number of elements and their range.
absl::Status CheckContents(const inference::InferTensorContents& contents, const TensorType& type);

// The contents must have passed CheckContents.
void ReadContents(const inference::InferTensorContents& contents, const Tensor& target);

void WriteContents(const Tensor& tensor, inference::InferTensorContents& contents);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_TYPED_CONTENTS_H_
