#ifndef OPSERVE_CLIENT_CPP_MODEL_FILES_H_
#define OPSERVE_CLIENT_CPP_MODEL_FILES_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"

namespace opserve::client {

// Whether a JSON file is one of Paddle 3's models.
bool IsPirProgram(const std::filesystem::path& path);

// Given a model's folder or any of its files, returns the program, then its weights if there are
// any.
absl::StatusOr<std::vector<std::filesystem::path>> FindModelFiles(
    const std::filesystem::path& path);

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_MODEL_FILES_H_
