#include "core/autotune/tactic_runner.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/autotune/comparison.h"
#include "core/autotune/cpu_caches.h"
#include "core/kernel/parallel.h"

namespace opserve {
namespace {

constexpr std::string_view kPurpose = "tuning";

absl::StatusOr<Tensor> Converted(const Tensor& tensor, Layout from, Layout to,
                                 HostAllocator& allocator) {
  const TensorType& type = tensor.type();
  if (SameOrder(from, to, type.shape)) return tensor;
  ABSL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type, allocator, kPurpose));
  ConvertLayout(type.shape, SizeOf(type.dtype), from, tensor.data(), to, result.data());
  return result;
}

}  // namespace

absl::Status TacticRunner::Upload(const Tensor& tensor, void* target) {
  absl::Status status = site_.stream.Upload(tensor.data(), target, tensor.type().bytes());
  status.Update(site_.stream.Synchronize());
  return status;
}

absl::StatusOr<const void*> TacticRunner::InputIn(size_t input, Layout layout) {
  Buffer& placed = placed_inputs_[{input, layout}];
  if (placed != nullptr) return placed.get();
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor,
                        Converted(inputs_[input], Layout::kPlain, layout, allocator_));
  Buffer buffer = tensor.buffer();
  if (!site_.device.info().is_host()) {
    ABSL_ASSIGN_OR_RETURN(buffer, site_.device.Allocate(tensor.type().bytes(), kPurpose));
    ABSL_RETURN_IF_ERROR(Upload(tensor, buffer.get()));
  }
  placed = std::move(buffer);
  return placed.get();
}

absl::StatusOr<TacticRunner::Trial> TacticRunner::Prepare(const Candidate& candidate) {
  Trial trial{.input_layouts = candidate.tactic.inputs, .output_layouts = candidate.tactic.outputs};
  ABSL_ASSIGN_OR_RETURN(trial.kernel,
                        candidate.provider->Prepare(problem_, candidate.tactic,
                                                    {site_.device, site_.stream, weights_}));
  trial.inputs.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (trial.kernel->has_packed(i)) continue;
    ABSL_ASSIGN_OR_RETURN(trial.inputs[i], InputIn(i, candidate.tactic.inputs[i]));
  }
  for (size_t i = outputs_.size(); i < problem_.outputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Buffer output,
                          site_.device.Allocate(problem_.outputs[i].bytes(), kPurpose));
    output_pointers_.push_back(output.get());
    outputs_.push_back(std::move(output));
  }
  if (const size_t bytes = trial.kernel->scratch_bytes(); bytes > scratch_bytes_) {
    ABSL_ASSIGN_OR_RETURN(scratch_, site_.device.Allocate(bytes, kPurpose));
    scratch_bytes_ = bytes;
  }
  return trial;
}

absl::Status TacticRunner::WriteProbes(const Trial& trial, std::span<const Probe> probes) {
  for (const auto& [input, index, value] : probes) {
    const TensorType& type = inputs_[input].type();
    const Layout layout = trial.input_layouts[input];
    const size_t size = SizeOf(type.dtype);
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    StoreFloat(type.dtype, element.data(), 0, value);
    std::byte* const target =
        placed_inputs_.at({input, layout}).get() + PositionIn(layout, type.shape, index) * size;
    absl::Status status = site_.stream.Upload(element.data(), target, size);
    status.Update(site_.stream.Synchronize());
    ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> TacticRunner::ComputeInLayout(const Trial& trial,
                                                                  std::span<const Probe> probes) {
  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorType type = problem_.outputs[i].WithLayout(trial.output_layouts[i]);
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(type, allocator_, kPurpose));
    std::memset(results[i].data(), 0xFF, type.bytes());
    ABSL_RETURN_IF_ERROR(Upload(results[i], outputs_[i].get()));
  }
  std::vector<Probe> originals(probes.begin(), probes.end());
  for (Probe& original : originals) {
    original.value = inputs_[original.input].FloatAt(original.index);
  }
  absl::Status status = WriteProbes(trial, probes);
  if (status.ok()) status = Run(trial, /*timed=*/false).status();
  status.Update(WriteProbes(trial, originals));
  for (size_t i = 0; status.ok() && i < outputs_.size(); ++i) {
    status = site_.stream.Download(outputs_[i].get(), results[i].data(), results[i].type().bytes());
    status.Update(site_.stream.Synchronize());
  }
  ABSL_RETURN_IF_ERROR(status);
  return results;
}

absl::StatusOr<std::vector<Tensor>> TacticRunner::Compute(const Trial& trial) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results, ComputeInLayout(trial, {}));
  for (Tensor& result : results) {
    const Tensor laid_out(result.type().WithLayout(Layout::kPlain), result.buffer());
    ABSL_ASSIGN_OR_RETURN(result,
                          Converted(laid_out, result.type().layout, Layout::kPlain, allocator_));
  }
  return results;
}

absl::StatusOr<double> TacticRunner::Time(const Trial& trial) {
  std::ranges::for_each(trial.kernel->packed_weights(), FlushCaches);
  return Run(trial, /*timed=*/true);
}

absl::StatusOr<double> TacticRunner::Run(const Trial& trial, bool timed) {
  const bool on_host = site_.device.info().is_host();
  const auto time = [&](Stream& stream) -> absl::StatusOr<double> {
    ABSL_ASSIGN_OR_RETURN(const double seconds, stream.Time([&] {
      return trial.kernel->Run({trial.inputs, output_pointers_, scratch_.get(), stream});
    }));
    const double scaled = seconds * std::min(CurrentTeam().threads, MaxThreads()) / MaxThreads();
    if (on_host && (trial.least_seconds == 0 || scaled < trial.least_seconds)) {
      trial.least_seconds = scaled;
    }
    return seconds;
  };
  // A check on the host needs no worker, and so keeps no request waiting.
  if (timing_executor_ == nullptr || (on_host && !timed)) return time(site_.stream);
  return timing_executor_->Time(site_.device, trial.least_seconds, time);
}

}  // namespace opserve
