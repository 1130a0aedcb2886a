#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_H_

#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <unordered_map>

#include "core/kernel/device.h"

namespace opserve::onednn {

using Arguments = std::unordered_map<int, dnnl::memory>;

dnnl::memory Wrap(const dnnl::memory::desc& memory, const void* data);

// A primitive that runs on the calling thread's team, in scratch memory that the caller gives.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), scratch_(description.scratchpad_desc()) {}

  size_t scratch_bytes() const { return scratch_.get_size(); }

  void Run(Arguments arguments, void* scratch) const;

 private:
  dnnl::primitive primitive_;
  dnnl::memory::desc scratch_;
};

// Copies weights into the format that a primitive wants.
class Packer {
 public:
  Packer(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  size_t scratch_bytes() const { return reorder_.scratch_bytes(); }

  void Run(const void* source, void* target, void* scratch) const;

 private:
  dnnl::memory::desc from_;
  dnnl::memory::desc to_;
  Primitive reorder_;
};

absl::Status PackOnce(const dnnl::memory::desc& from, const void* source,
                      const dnnl::memory::desc& to, void* target, Device& device);

// Names that packing in a WeightPool.
std::string FormatOf(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_PRIMITIVE_H_
