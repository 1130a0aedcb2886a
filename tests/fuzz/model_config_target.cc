// Triton's model configuration, as a config.pbtxt and as the JSON of a request to load.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "server/models/config/config_file.h"
#include "spdlog/spdlog.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

void Run(std::string_view text) {
  spdlog::set_level(spdlog::level::off);
  if (text.starts_with('{')) {
    Accepted(ParseConfigJson(text).status());
    return;
  }
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / absl::StrCat("opserve-fuzz-", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "config.pbtxt", std::ios::binary) << text;
  const absl::Status status = ReadConfigFile(folder).status();
  std::filesystem::remove_all(folder);
  Accepted(status);
}

}  // namespace

const Target kModelConfigTarget = {"model_config", Run, MutateText};

}  // namespace opserve::fuzz
