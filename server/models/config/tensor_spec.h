#ifndef OPSERVE_SERVER_MODELS_CONFIG_TENSOR_SPEC_H_
#define OPSERVE_SERVER_MODELS_CONFIG_TENSOR_SPEC_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tensor/tensor.h"

namespace opserve {

// An input or an output, as clients see it. Shapes include the batch axis, and -1 is any size.
struct TensorSpec {
  std::optional<Shape> shape_in_model() const { return model_shape ? model_shape : shape; }

  std::string name;
  size_t position = 0;  // An output's index among the graph's outputs.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  bool configured = false;           // The shape is from the config, not the model's file.
  std::optional<Shape> model_shape;  // The model's own shape, if there is a `reshape`.
  bool optional = false;
  bool implicit = false;  // A sequence's state or control, which KServe clients do not see.
  std::vector<std::string> labels;
};

// A model's inputs or its outputs, in order. Once it is filled, any thread may read it.
class TensorSpecs {
 public:
  // `role` is "input" or "output".
  explicit TensorSpecs(std::string_view role) : role_(role) {}

  // Does nothing if the name is already there.
  void Add(TensorSpec spec);

  bool Has(std::string_view name) const { return positions_.contains(name); }
  absl::StatusOr<const TensorSpec*> Find(std::string_view name) const;
  const std::vector<TensorSpec>& all() const { return specs_; }

 private:
  std::string_view role_;
  std::vector<TensorSpec> specs_;
  absl::flat_hash_map<std::string, size_t> positions_;
};

bool MatchesShape(const Shape& shape, const Shape& pattern);

// Checks the inputs of one request against max_batch_size, which is 0 if there is no batch axis. It
// is local to one call.
class BatchSizeCheck {
 public:
  explicit BatchSizeCheck(int64_t most) : most_(most) {}

  absl::Status Check(const Shape& shape);

 private:
  int64_t most_;
  int64_t rows_ = 0;
};

// Checks the type that a client gives an input, and returns the one that the model gets.
absl::StatusOr<TensorType> TypeForModel(const TensorSpec& input, TensorType given);

// Checks what the model has computed, and returns it as clients get it.
absl::StatusOr<Tensor> TensorForClient(const TensorSpec& output, const Tensor& computed);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_CONFIG_TENSOR_SPEC_H_
