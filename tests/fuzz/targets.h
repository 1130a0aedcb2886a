#ifndef OPSERVE_TESTS_FUZZ_TARGETS_H_
#define OPSERVE_TESTS_FUZZ_TARGETS_H_

#include <array>
#include <string>
#include <string_view>

#include "tests/fuzz/rng.h"

// A target aborts where the product violates an invariant. Refusing an input is not a violation.

namespace opserve::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  // A change that keeps the input's structure. Plain changes to bytes are mixed in.
  std::string (*mutate)(std::string_view input, Rng& rng);
};

extern const Target kCacheImportTarget;
extern const Target kGraphTarget;
extern const Target kHttpTarget;
extern const Target kModelConfigTarget;
extern const Target kNpyTarget;
extern const Target kOnnxTarget;
extern const Target kPaddle2Target;
extern const Target kPaddle3Target;
extern const Target kProblemTextTarget;
extern const Target kRulesTarget;

inline constexpr std::array kTargets = {
    &kCacheImportTarget, &kGraphTarget,   &kHttpTarget,    &kModelConfigTarget, &kNpyTarget,
    &kOnnxTarget,        &kPaddle2Target, &kPaddle3Target, &kProblemTextTarget, &kRulesTarget};

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_TARGETS_H_
