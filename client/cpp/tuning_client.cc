#include "client/cpp/tuning_client.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/router.h"
#include "opserve/v1/tuning.grpc.pb.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;
using Stub = v1::TuningService::Stub;

v1::TacticRule RuleOn(const std::string& action, const std::string& tactic,
                      const std::string& reason) {
  v1::TacticRule rule;
  rule.set_action(action);
  rule.add_tactics(tactic);
  rule.set_reason(reason);
  return rule;
}

absl::Status FileError(std::string_view verb, const fs::path& path, int error = errno) {
  return absl::ErrnoToStatus(error != 0 ? error : EIO,
                             absl::StrCat("cannot ", verb, " '", path.string(), "'"));
}

}  // namespace

absl::StatusOr<v1::TacticRule> TuningClient::Ban(const std::string& tactic,
                                                 const std::string& reason) const {
  return AddRule(RuleOn("ban", tactic, reason));
}

absl::StatusOr<v1::TacticRule> TuningClient::Pin(const std::string& tactic,
                                                 const std::string& reason) const {
  return AddRule(RuleOn("pin", tactic, reason));
}

absl::StatusOr<v1::TacticRule> TuningClient::AddRule(const v1::TacticRule& rule) const {
  v1::AddRuleRequest request;
  *request.mutable_rule() = rule;
  ABSL_ASSIGN_OR_RETURN(const auto response, Router(client_).Mutate(&Stub::AddRule, request));
  return response.rule();
}

absl::StatusOr<v1::TacticRule> TuningClient::RemoveRule(const std::string& id) const {
  v1::RemoveRuleRequest request;
  request.set_id(id);
  ABSL_ASSIGN_OR_RETURN(const auto response, Router(client_).Mutate(&Stub::RemoveRule, request));
  return response.rule();
}

absl::StatusOr<v1::ListRulesResponse> TuningClient::ListRules() const {
  return Router(client_).Query(&Stub::ListRules, v1::ListRulesRequest());
}

absl::StatusOr<v1::CheckRulesResponse> TuningClient::CheckRules(
    const v1::CheckRulesRequest& request) const {
  return Router(client_).Query(&Stub::CheckRules, request);
}

absl::StatusOr<v1::ExplainResponse> TuningClient::Explain(const std::string& problem,
                                                          const std::string& device,
                                                          const std::string& backend) const {
  v1::ExplainRequest request;
  request.set_problem(problem);
  request.set_device(device);
  request.set_backend(backend);
  return Router(client_).Query(&Stub::Explain, request);
}

absl::StatusOr<v1::ListCacheEntriesResponse> TuningClient::ListCacheEntries(
    const v1::CacheFilter& filter, uint32_t limit) const {
  v1::ListCacheEntriesRequest request;
  *request.mutable_filter() = filter;
  request.set_limit(limit);
  return Router(client_).Query(&Stub::ListCacheEntries, request);
}

absl::StatusOr<uint64_t> TuningClient::PruneCache(const v1::CacheFilter& filter) const {
  v1::PruneCacheRequest request;
  *request.mutable_filter() = filter;
  ABSL_ASSIGN_OR_RETURN(const auto response, Router(client_).Mutate(&Stub::PruneCache, request));
  return response.entries();
}

absl::StatusOr<uint64_t> TuningClient::ClearCache() const {
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        Router(client_).Mutate(&Stub::ClearCache, v1::ClearCacheRequest()));
  return response.entries();
}

absl::StatusOr<uint64_t> TuningClient::ExportCache(const fs::path& path,
                                                   const v1::CacheFilter& filter) const {
  static std::atomic<int> exports = 0;
  std::error_code error;
  // A link, a pipe or a device is written directly. A regular file is replaced by a rename.
  const fs::file_status kind = fs::symlink_status(path, error);
  const bool replaces = fs::is_regular_file(kind) || !fs::exists(kind);
  const fs::path temporary =
      replaces ? fs::path(absl::StrCat(path.string(), ".", getpid(), "-", exports++)) : path;
  std::ofstream file(temporary, std::ios::binary);
  if (!file) return FileError("write", path);
  const absl::Cleanup discard = [&] {
    if (replaces) fs::remove(temporary, error);
  };
  v1::ExportCacheRequest request;
  *request.mutable_filter() = filter;
  uint64_t entries = 0;
  const auto receive = [&](const v1::ExportCacheResponse& response) {
    entries = response.entries();
    return (file << response.chunk()).flush() ? absl::OkStatus() : FileError("write", path);
  };
  ABSL_RETURN_IF_ERROR(Router(client_).Retry(
      [&](Call& call) { return call.Read(&Stub::ExportCache, request, receive); }));
  file.close();
  if (!file) return FileError("write", path);
  if (!replaces) return entries;
  fs::rename(temporary, path, error);
  if (error) return FileError("write", path, error.value());
  return entries;
}

absl::StatusOr<v1::ImportCacheResponse> TuningClient::ImportCache(const fs::path& path) const {
  const auto write = [&](grpc::ClientWriter<v1::ImportCacheRequest>& writer) {
    std::ifstream file(path, std::ios::binary);
    if (!file) return FileError("read", path);
    std::string chunk(1 << 18, '\0');
    v1::ImportCacheRequest request;
    for (bool open = true; open && file; open = writer.Write(request)) {
      if (file.read(chunk.data(), std::ssize(chunk)).bad()) return FileError("read", path);
      request.set_chunk(chunk.data(), file.gcount());
    }
    return absl::OkStatus();
  };
  const Router router(client_);
  ABSL_ASSIGN_OR_RETURN(Call call, router.FindHealthy());
  v1::ImportCacheResponse response;
  ABSL_RETURN_IF_ERROR(call.Write(&Stub::ImportCache, write, response));
  return response;
}

}  // namespace opserve::client
