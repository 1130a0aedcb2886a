#ifndef OPSERVE_CORE_GRAPH_MATH_MODE_H_
#define OPSERVE_CORE_GRAPH_MATH_MODE_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace opserve {

// How coarsely a request lets a device compute on float32 tensors.
enum class Precision : uint8_t { kFloat32, kTf32, kFloat16, kBFloat16 };

// How the CPU may approximate a float32 product or convolution under an error budget. Integers have
// a scale for each row and each column.
enum class Approximation : uint8_t {
  kNone,
  kInt16,            // Both factors are rounded to 16-bit integers.
  kHalfWeights,      // The weights are rounded to float16.
  kInt16LargeTiles,  // As kInt16, in Winograd tiles of 6x6.
  kInt8,
};

// As in a problem's text and a tactic's id. It is empty for kNone.
std::string_view Name(Approximation approximation);
std::optional<Approximation> ParseApproximation(std::string_view name);

// The numerical freedom that a kernel has. Half precision is expressed by a problem's dtypes
// instead.
struct MathMode {
  bool approximates() const { return approximation != Approximation::kNone; }

  bool tf32 = false;           // The factors of float32 products may be rounded to TF32.
  bool deterministic = false;  // Every run must give the same bytes.
  Approximation approximation = Approximation::kNone;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_MATH_MODE_H_
