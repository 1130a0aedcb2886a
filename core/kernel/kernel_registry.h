#ifndef OPSERVE_CORE_KERNEL_KERNEL_REGISTRY_H_
#define OPSERVE_CORE_KERNEL_KERNEL_REGISTRY_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/kernel/backend.h"
#include "core/kernel/kernel.h"

namespace opserve {

// Kernels registered under this name serve every pointwise op.
inline constexpr std::string_view kAnyPointwiseOp = "(pointwise)";
inline constexpr std::optional<Layout> kAnyLayout = std::nullopt;

struct KernelKey {
  Backend backend;
  std::optional<Layout> layout;  // The layout of the outputs.
  DType dtype;
};

// A tactic that competes to run a problem, with the provider that can prepare it.
struct Candidate {
  const KernelProvider* provider;
  Backend backend;
  Tactic tactic;
};

// Holds the kernel providers of all ops. One thread fills it at start-up; after that any thread may
// call its const methods.
class KernelRegistry {
 public:
  // A key may hold any number of providers.
  void Add(std::string_view op, const KernelKey& key,
           std::shared_ptr<const KernelProvider> provider);

  // Withdraws the provider from the problem's op and dtype.
  void Remove(const Problem& problem, const KernelProvider* provider);

  // Puts these backends first for the op, in this order.
  void Prefer(std::string_view op, std::vector<Backend> backends);

  // Returns the tactics that `backends` have for the problem, those of the preferred backend first.
  // Reference kernels are left out.
  std::vector<Candidate> List(const Problem& problem, std::span<const Backend> backends) const;

  // As List, but it asks no backend after the first that has a tactic.
  std::vector<Candidate> ListPreferred(const Problem& problem,
                                       std::span<const Backend> backends) const;

  // UNIMPLEMENTED if the op has no reference kernel for the problem's dtype.
  absl::StatusOr<Candidate> Reference(const Problem& problem) const;

  // Whether a provider of one of `backends` takes the problem with its epilogue.
  bool CanFuse(const Problem& problem, std::span<const Backend> backends) const;

 private:
  struct Entry {
    KernelKey key;
    std::shared_ptr<const KernelProvider> provider;
  };

  std::vector<Candidate> List(const Problem& problem, std::span<const Backend> backends,
                              bool all_backends) const;

  // The entries for the problem's op and dtype.
  std::vector<const Entry*> Match(const Problem& problem) const;
  std::vector<const Entry*> MatchFast(const Problem& problem,
                                      std::span<const Backend> backends) const;

  absl::flat_hash_map<std::string, std::vector<Entry>> entries_;
  absl::flat_hash_map<std::string, std::vector<Backend>> preferences_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_KERNEL_REGISTRY_H_
