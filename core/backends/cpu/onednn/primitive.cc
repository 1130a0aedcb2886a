#include "core/backends/cpu/onednn/primitive.h"

#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "absl/cleanup/cleanup.h"
#include "core/backends/cpu/onednn/description.h"
#include "core/kernel/parallel.h"

namespace opserve::onednn {
namespace {

// Runs oneDNN's parallel work on the calling thread's team. A primitive always divides its work as
// for MaxThreads, since that is the number for which it was made.
class TeamAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return MaxThreads(); }
  bool get_in_parallel() const override { return in_loop_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& run) override {
    in_loop_ = true;
    const absl::Cleanup leave = [this] { in_loop_ = false; };
    ParallelFor(count, [&](int64_t index) { run(static_cast<int>(index), count); });
  }

 private:
  bool in_loop_ = false;
};

}  // namespace

dnnl::memory Wrap(const dnnl::memory::desc& memory, const void* data) {
  return {memory, Engine(), const_cast<void*>(data)};
}

void Primitive::Run(Arguments arguments, void* scratch) const {
  // On the CPU a stream is only a handle, and execution is synchronous.
  thread_local TeamAdapter team;
  thread_local const dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &team);
  if (scratch_bytes() > 0) arguments.emplace(DNNL_ARG_SCRATCHPAD, Wrap(scratch_, scratch));
  primitive_.execute(stream, arguments);
}

Packer::Packer(const dnnl::memory::desc& from, const dnnl::memory::desc& to)
    : from_(from),
      to_(to),
      reorder_(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, StrictAttributes())) {}

void Packer::Run(const void* source, void* target, void* scratch) const {
  reorder_.Run({{DNNL_ARG_FROM, Wrap(from_, source)}, {DNNL_ARG_TO, Wrap(to_, target)}}, scratch);
}

absl::Status PackOnce(const dnnl::memory::desc& from, const void* source,
                      const dnnl::memory::desc& to, void* target, Device& device) {
  const Packer packer(from, to);
  ABSL_ASSIGN_OR_RETURN(const Buffer scratch,
                        device.Allocate(packer.scratch_bytes(), "packing weights"));
  packer.Run(source, target, scratch.get());
  return absl::OkStatus();
}

std::string FormatOf(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  std::string format;
  for (dnnl::memory::desc memory : {from, to}) {
    const std::vector<uint8_t> blob = memory.get_blob();
    format.append(blob.begin(), blob.end());
  }
  return format;
}

}  // namespace opserve::onednn
