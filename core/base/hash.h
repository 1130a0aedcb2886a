#ifndef OPSERVE_CORE_BASE_HASH_H_
#define OPSERVE_CORE_BASE_HASH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace opserve {

// A cryptographic hash of a list of byte strings, for names that clients must not be able to forge.
// Not thread-safe.
class Sha256 {
 public:
  Sha256();

  // The length is hashed too, so that ("ab", "c") differs from ("a", "bc").
  void Add(std::string_view bytes);
  std::string FinishAsHex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Fast hashes that are the same in every release and on every machine.
uint64_t Checksum(std::string_view bytes);
std::string ContentDigest(std::string_view bytes);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_HASH_H_
