#ifndef OPSERVE_CORE_GRAPH_POINTWISE_H_
#define OPSERVE_CORE_GRAPH_POINTWISE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace opserve {

// One step of an elementwise computation on a running value x.
struct Pointwise {
  enum class Kind : uint8_t {
    kAbs,
    kAcos,
    kAcosh,
    kAsin,
    kAsinh,
    kAtan,
    kAtanh,
    kCeil,
    kClip,  // Between alpha and beta.
    kCos,
    kCosh,
    kElu,  // alpha * (exp(x) - 1) below 0.
    kErf,
    kExp,
    kFloor,
    kGelu,
    kGeluTanh,
    kHardSigmoid,  // clip(alpha * x + beta, 0, 1)
    kHardSwish,    // x * clip(alpha * x + beta, 0, 1)
    kLeakyRelu,    // Slope alpha below 0.
    kLinear,       // alpha * x + beta
    kLog,
    kLog1p,
    kMish,
    kPower,  // To the power of alpha.
    kReciprocal,
    kRelu,
    kRound,      // Halves go to the even number.
    kRoundAway,  // Halves go away from zero.
    kSigmoid,
    kSign,
    kSin,
    kSinh,
    kSoftplus,
    kSoftsign,
    kSqrt,
    kSwish,
    kTan,
    kTanh,
    // The rest take a second operand.
    kAdd,
    kDiv,
    kFloorDiv,
    kFmod,  // The remainder, with the sign of x.
    kMax,
    kMin,
    kMod,  // The remainder, with the sign of the divisor.
    kMul,
    kPow,
    kPrelu,  // The operand is the slope below 0.
    kSub,
  };

  Kind kind = Kind::kLinear;
  double alpha = 0;
  double beta = 0;
  int operand = 0;        // The second operand's position among the op's inputs.
  bool reversed = false;  // The operand is on the left: operand - x.

  bool binary() const { return kind >= Kind::kAdd; }
  bool commutes() const {
    return kind == Kind::kAdd || kind == Kind::kMul || kind == Kind::kMax || kind == Kind::kMin;
  }
};

// Steps applied in order to each element of an op's result. Their operands have the result's
// rank and broadcast to its shape.
using Epilogue = std::vector<Pointwise>;

// Such as "clip(0,6)" or "add(#3)".
std::string ToString(const Pointwise& step);

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_POINTWISE_H_
