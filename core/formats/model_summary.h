#ifndef OPSERVE_CORE_FORMATS_MODEL_SUMMARY_H_
#define OPSERVE_CORE_FORMATS_MODEL_SUMMARY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/tensor/tensor.h"

namespace opserve {

// What `opserve inspect` shows of a model. It is available even if the model cannot be imported.
struct ModelSummary {
  std::string format;
  // Each input's name, and its declared type if the dtype is supported.
  std::vector<std::pair<std::string, std::optional<TensorType>>> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, uint64_t> op_counts;       // By the format's own names, bodies included.
  std::map<std::string, TensorType> output_types;  // As far as the file declares them.
  // For an input or an output: the name of each of its sizes, or "".
  std::map<std::string, std::vector<std::string>> size_names;

  // Only ONNX has these. They may hold any bytes.
  struct Metadata {
    std::string producer_name;
    std::string graph_name;
    std::string domain;
    std::string description;
    std::string graph_description;
    int64_t version = 0;
    std::map<std::string, std::string> custom;
  };
  Metadata metadata;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_MODEL_SUMMARY_H_
