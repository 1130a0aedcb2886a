#ifndef OPSERVE_TESTS_FUZZ_RNG_H_
#define OPSERVE_TESTS_FUZZ_RNG_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

namespace opserve::fuzz {

// The mutators' random number generator. One thread at a time may call it.
class Rng {
 public:
  explicit Rng(uint32_t seed) : random_(seed) {}

  // `count` is positive.
  size_t Below(size_t count) { return random_() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }

  // `items` is not empty.
  template <typename Items>
  auto& Pick(Items& items) {
    return *std::next(std::begin(items), Below(std::size(items)));
  }

  // Mostly small or close to `old`, and otherwise at the edge of some type or limit.
  int64_t Integer(int64_t old = 1);
  double Real();

 private:
  std::mt19937 random_;
};

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_RNG_H_
