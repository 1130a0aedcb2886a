#ifndef OPSERVE_CORE_AUTOTUNE_TACTIC_RUNNER_H_
#define OPSERVE_CORE_AUTOTUNE_TACTIC_RUNNER_H_

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/autotune/probes.h"
#include "core/autotune/test_data.h"
#include "core/autotune/timing_executor.h"
#include "core/base/status.h"
#include "core/kernel/kernel_registry.h"

namespace opserve {

// Where kernels run: a device, and the calling thread's stream on it.
struct ExecutionSite {
  Device& device;
  Stream& stream;
};

// Runs the tactics of one problem on test data, in buffers of its own. `problem` and `inputs` must
// outlive it. Only the thread that owns the site's stream may call it.
class TacticRunner {
 public:
  // A prepared tactic with its arguments.
  struct Trial {
    std::unique_ptr<Kernel> kernel;
    std::vector<Layout> input_layouts;
    std::vector<Layout> output_layouts;
    std::vector<const void*> inputs;
    mutable double least_seconds = 0;  // Of its runs on the host so far, with all threads.
  };

  TacticRunner(const Problem& problem, const std::vector<Tensor>& inputs, ExecutionSite site,
               HostAllocator& allocator, TimingExecutor* timing_executor = nullptr)
      : problem_(problem),
        inputs_(inputs),
        site_(site),
        allocator_(allocator),
        timing_executor_(timing_executor) {}

  const Problem& problem() const { return problem_; }

  absl::StatusOr<Trial> Prepare(const Candidate& candidate);

  // Runs the tactic once and returns its outputs in the plain layout. They start as NaN, so an
  // element that the kernel does not write shows.
  absl::StatusOr<std::vector<Tensor>> Compute(const Trial& trial);

  // Like Compute, but leaves the outputs in the tactic's layouts. The `probes` replace their
  // elements of the inputs for this one run.
  absl::StatusOr<std::vector<Tensor>> ComputeInLayout(const Trial& trial,
                                                      std::span<const Probe> probes);

  // Returns the seconds of one run. It first flushes the packed weights from the CPU's caches,
  // since a run of a whole model does not find them there either.
  absl::StatusOr<double> Time(const Trial& trial);

 private:
  absl::StatusOr<double> Run(const Trial& trial, bool timed);
  absl::StatusOr<const void*> InputIn(size_t input, Layout layout);
  absl::Status WriteProbes(const Trial& trial, std::span<const Probe> probes);
  absl::Status Upload(const Tensor& tensor, void* target);

  const Problem& problem_;
  const std::vector<Tensor>& inputs_;
  ExecutionSite site_;
  HostAllocator& allocator_;
  TimingExecutor* timing_executor_;  // If set, it makes the runs that need the device's workers.
  WeightPool weights_;
  // All trials share these buffers.
  std::map<std::pair<size_t, Layout>, Buffer> placed_inputs_;
  std::vector<Buffer> outputs_;
  std::vector<void*> output_pointers_;
  Buffer scratch_;
  size_t scratch_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TACTIC_RUNNER_H_
