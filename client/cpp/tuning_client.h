#ifndef OPSERVE_CLIENT_CPP_TUNING_CLIENT_H_
#define OPSERVE_CLIENT_CPP_TUNING_CLIENT_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "client/cpp/client.h"
#include "opserve/v1/tuning.pb.h"

namespace opserve::client {

// Rules, explanations and the autotune cache. Thread-safe, and cheap to copy.
class TuningClient {
 public:
  explicit TuningClient(Client client) : client_(std::move(client)) {}

  // `tactic` is an id or a pattern. Each returns the rule with its id.
  absl::StatusOr<v1::TacticRule> Ban(const std::string& tactic, const std::string& reason) const;
  absl::StatusOr<v1::TacticRule> Pin(const std::string& tactic, const std::string& reason) const;
  absl::StatusOr<v1::TacticRule> AddRule(const v1::TacticRule& rule) const;
  absl::StatusOr<v1::TacticRule> RemoveRule(const std::string& id) const;
  absl::StatusOr<v1::ListRulesResponse> ListRules() const;
  absl::StatusOr<v1::CheckRulesResponse> CheckRules(const v1::CheckRulesRequest& request) const;

  // `problem` is its text, or the id of its cache entry.
  absl::StatusOr<v1::ExplainResponse> Explain(const std::string& problem,
                                              const std::string& device = "",
                                              const std::string& backend = "") const;

  // Lists the most used entries first. A `limit` of 0 means no limit.
  absl::StatusOr<v1::ListCacheEntriesResponse> ListCacheEntries(const v1::CacheFilter& filter = {},
                                                                uint32_t limit = 0) const;

  // Each returns a number of entries.
  absl::StatusOr<uint64_t> PruneCache(const v1::CacheFilter& filter) const;
  absl::StatusOr<uint64_t> ClearCache() const;
  // An existing file is replaced only once the export is complete.
  absl::StatusOr<uint64_t> ExportCache(const std::filesystem::path& path,
                                       const v1::CacheFilter& filter = {}) const;

  absl::StatusOr<v1::ImportCacheResponse> ImportCache(const std::filesystem::path& path) const;

 private:
  Client client_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_TUNING_CLIENT_H_
