#ifndef OPSERVE_CORE_AUTOTUNE_TEST_BENCH_H_
#define OPSERVE_CORE_AUTOTUNE_TEST_BENCH_H_

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/kernel_registry.h"
#include "core/autotune/lender.h"
#include "core/autotune/probes.h"

namespace opserve {

// A device with the calling thread's stream on it.
struct Site {
  Device& device;
  Stream& stream;
};

// Runs tactics of one problem on test data in private buffers.
class TestBench {
 public:
  // A prepared tactic with its arguments.
  struct Trial {
    std::unique_ptr<Kernel> kernel;
    std::vector<Layout> input_layouts;
    std::vector<Layout> output_layouts;
    std::vector<const void*> inputs;
  };

  // Returns the problem with test data in place of its constants, and the data of all inputs.
  static absl::StatusOr<std::pair<Problem, std::vector<Tensor>>> MakeInputs(
      const Problem& problem, HostAllocator& allocator);

  TestBench(const Problem& problem, const std::vector<Tensor>& inputs, Site site,
            HostAllocator& allocator, Lender* lender = nullptr)
      : problem_(problem), inputs_(inputs), site_(site), allocator_(allocator), lender_(lender) {}

  const Problem& problem() const { return problem_; }

  absl::StatusOr<Trial> Prepare(const Candidate& candidate);

  // Runs once, over outputs filled with NaN, and returns them in the plain layout.
  absl::StatusOr<std::vector<Tensor>> Compute(const Trial& trial);

  // Likewise, but in the tactic's layouts, and with `probes` in the inputs meanwhile.
  absl::StatusOr<std::vector<Tensor>> ComputeInLayout(const Trial& trial,
                                                      std::span<const Probe> probes);

  // With its packed weights as cold as in the run of a whole model.
  absl::StatusOr<double> Time(const Trial& trial);

 private:
  absl::StatusOr<double> Run(const Trial& trial);
  absl::StatusOr<const void*> InputIn(size_t input, Layout layout);
  absl::Status Plant(const Trial& trial, std::span<const Probe> probes);
  absl::Status Upload(const Tensor& tensor, void* target);

  const Problem& problem_;
  const std::vector<Tensor>& inputs_;
  Site site_;
  HostAllocator& allocator_;
  Lender* lender_;  // If set, kernels run on its streams.
  WeightPool weights_;
  // All trials share these.
  std::map<std::pair<size_t, Layout>, Buffer> placed_inputs_;
  std::vector<Buffer> outputs_;
  std::vector<void*> output_pointers_;
  Buffer scratch_;
  size_t scratch_bytes_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TEST_BENCH_H_
