#ifndef OPSERVE_CORE_FORMATS_GIT_LFS_H_
#define OPSERVE_CORE_FORMATS_GIT_LFS_H_

#include <span>

#include "core/base/status.h"
#include "core/formats/model_file.h"

namespace opserve {

// Refuses the placeholder that a clone has in place of a large file.
absl::Status CheckNoLfsPointer(std::span<const ModelFile> files);

}  // namespace opserve

#endif  // OPSERVE_CORE_FORMATS_GIT_LFS_H_
