#ifndef OPSERVE_TESTS_FUZZ_RUNNER_H_
#define OPSERVE_TESTS_FUZZ_RUNNER_H_

#include <optional>

#include "core/graph/graph.h"
#include "core/graph/problem.h"
#include "core/kernel/platform.h"

// Runs what a parser has accepted, under limits so low that every input ends soon.

namespace opserve::fuzz {

inline constexpr int64_t kMostFedElements = 1 << 16;

// All the ops, and the CPU with one thread.
const Platform& SmallPlatform();

// Test data, or nothing if the type is invalid or large.
std::optional<Tensor> MakeFeed(const TensorType& type);

// Runs the graph on the default kernels, on some other tactics, and on the reference kernels.
void RunGraph(Graph graph, const NamedTensors& feeds);

// Runs two of the problem's tactics as the tuner would. `seed` picks them.
void RunTactics(const Problem& problem, size_t seed);

}  // namespace opserve::fuzz

#endif  // OPSERVE_TESTS_FUZZ_RUNNER_H_
