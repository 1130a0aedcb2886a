#ifndef OPSERVE_CORE_KERNEL_KERNEL_H_
#define OPSERVE_CORE_KERNEL_KERNEL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/graph/problem.h"
#include "core/kernel/device.h"
#include "core/kernel/weight_pool.h"

namespace opserve {

// One way to run a problem: an algorithm with its settings, and the layouts of its operands.
struct Tactic {
  // Of the form "library/family(name=value,...)". Caches store it, so it must mean the same in
  // every process, and never be a position in a list.
  std::string id;
  std::vector<Layout> inputs;  // One for each of the problem's inputs.
  std::vector<Layout> outputs;
  // Multiplies the estimated time of a tactic that is likely to be slow. Measured times ignore it.
  double handicap = 1;
  // It computes the output's rows in groups of this many, which share their rounding errors.
  int mixed_rows = 1;
  // Names the code that a device's library runs for it, without the settings that only tune that
  // code. An engine answers no request until it has matched the reference on the kind of device.
  std::string engine;
  // Preparing it compiles code, which can take seconds.
  bool compiles = false;
};

// Returns a tactic that has each operand in `layout` if its shape fits that, and otherwise plain.
Tactic TacticInLayout(std::string id, const Problem& problem, Layout layout);

// The device addresses and the stream for one run of a kernel.
struct KernelArgs {
  std::span<const void* const> inputs;  // In the problem's order; null if packed.
  std::span<void* const> outputs;       // Only a CPU pointwise kernel's may overlap an input.
  void* scratch;
  Stream& stream;

  template <typename T>
  const T* input(size_t index = 0) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// A prepared tactic. It is immutable: several workers may run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Queues the work on args.stream. Writes every element of the outputs.
  virtual absl::Status Run(const KernelArgs& args) const = 0;

  virtual size_t scratch_bytes() const { return 0; }

  // Whether the kernel holds its own copy of a constant input. One that holds none must not depend
  // on any constant's elements, because steps that differ only in those share it.
  virtual bool has_packed(size_t /*input*/) const { return false; }
  // Returns those copies that are in host memory, so that the tuner can flush them from the CPU's
  // caches before it times the kernel.
  virtual std::vector<std::span<const std::byte>> packed_weights() const { return {}; }
};

// Wraps a function that has no state but its captures.
std::unique_ptr<Kernel> MakeKernel(std::function<absl::Status(const KernelArgs&)> run,
                                   size_t scratch_bytes = 0);

// What a provider may use while it prepares a kernel, for example to pack weights.
struct PrepareContext {
  Device& device;
  Stream& stream;
  WeightPool& weights;
};

// A source of kernels for an op. Thread-safe. It sees no problem whose outputs are all empty and,
// unless it is a reference, none with an empty input.
class KernelProvider {
 public:
  virtual ~KernelProvider() = default;

  // The library's version at run time, or the kernel's revision. Timings that were stored under
  // another are measured again.
  virtual std::string version() const = 0;

  // Returns the tactics whose outputs are in `layout`, with the default first. Returns none if the
  // provider does not support the problem. The answer must not depend on constants' elements.
  virtual std::vector<Tactic> ListTactics(const Problem& problem, Layout layout) const = 0;

  // `tactic` is one that ListTactics gave for this problem.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Prepare(const Problem& problem,
                                                          const Tactic& tactic,
                                                          const PrepareContext& context) const = 0;

  // Whether it handles the problem's epilogue, once other ops have been fused into it. Cheap.
  virtual bool CanFuse(const Problem& /*problem*/) const { return false; }

  // A reference is the oracle for other kernels, and runs only where there is no other.
  virtual bool is_reference() const { return false; }
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_KERNEL_H_
