#ifndef OPSERVE_CORE_FORMATS_MODEL_FILE_H_
#define OPSERVE_CORE_FORMATS_MODEL_FILE_H_

#include <string>
#include <string_view>

namespace opserve {

// A file that a client has sent. The name is relative to the model's folder.
struct ModelFile {
  std::string name;
  std::string_view bytes;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_MODEL_FILE_H_
