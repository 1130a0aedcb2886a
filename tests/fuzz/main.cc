// opserve-fuzz --target=NAME [--refusals] FILE... runs a target on each file. In the preset asan it
// is a libFuzzer program, and takes its flags and folders too.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <span>

#include "absl/strings/strip.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/targets.h"

namespace {

const opserve::fuzz::Target* target = nullptr;

}  // namespace

extern "C" {

// libFuzzer passes over flags with two dashes, and hands them to the processes that it starts.
int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (std::string_view argument : std::span(*argv, *argc)) {
    if (argument == "--refusals") opserve::fuzz::ShowRefusals();
    if (!absl::ConsumePrefix(&argument, "--target=")) continue;
    for (const opserve::fuzz::Target* known : opserve::fuzz::kTargets) {
      if (known->name == argument) target = known;
    }
  }
  if (target != nullptr) return 0;
  std::fputs("--target= takes one of these:\n", stderr);
  for (const opserve::fuzz::Target* known : opserve::fuzz::kTargets) {
    std::puts(std::string(known->name).c_str());
  }
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  target->run({data, size});
  return 0;
}

#ifdef OPSERVE_LIBFUZZER
size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  opserve::fuzz::Rng rng(seed);
  if (rng.OneIn(8)) return LLVMFuzzerMutate(data, size, max_size);
  const std::string changed = target->mutate({data, size}, rng);
  if (changed.empty() || changed.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  return changed.copy(data, max_size);
}
#endif

}  // extern "C"

#ifndef OPSERVE_LIBFUZZER
int main(int argc, char** argv) {
  LLVMFuzzerInitialize(&argc, &argv);
  for (const char* path : std::span(argv, argc).subspan(1)) {
    if (path[0] == '-') continue;
    std::fprintf(stderr, "Running: %s\n", path);
    std::ifstream file(path, std::ios::binary);
    if (!file) return 1;
    const std::string input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  return 0;
}
#endif
