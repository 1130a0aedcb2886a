#ifndef OPSERVE_CORE_FORMATS_GIT_LFS_H_
#define OPSERVE_CORE_FORMATS_GIT_LFS_H_

#include <span>

#include "core/base/status.h"
#include "core/formats/model_file.h"

namespace opserve {

// Fails if a file is a Git LFS pointer, which a clone holds until the real file is pulled.
absl::Status CheckNoLfsPointer(std::span<const ModelFile> files);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_GIT_LFS_H_
