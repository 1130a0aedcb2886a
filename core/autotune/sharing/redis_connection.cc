#include "core/autotune/sharing/redis_connection.h"

#include <hiredis/hiredis.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <span>

#include "absl/strings/strip.h"
#include "core/autotune/sharing/tls.h"
#include "core/base/text.h"

namespace opserve {
namespace {

constexpr timeval kTimeout = {.tv_sec = 2};
constexpr int kMaxReplyItems = 1 << 16;

absl::StatusOr<std::string> PasswordOf(const RedisAddress& address, const SharingOptions& options) {
  if (options.password_file.empty()) return address.password;
  std::ifstream file(options.password_file, std::ios::binary);
  std::array<char, 8192> buffer{};
  file.read(buffer.data(), buffer.size());
  const std::string lines = DecodeText(std::string_view(buffer.data(), file.gcount())).text;
  std::string_view text = lines;
  while (absl::ConsumePrefix(&text, "\n")) {
  }
  text = text.substr(0, text.find('\n'));
  if (text.empty()) {
    return InvalidArgument("--shared-cache-password-file ", Quote(options.password_file),
                           " is empty or cannot be read");
  }
  return std::string(text);
}

std::string TextOf(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return absl::StrCat(reply.integer);
  return reply.str == nullptr ? "" : std::string(reply.str, reply.len);
}

}  // namespace

RedisConnection::RedisConnection(redisContext* context) : context_(context, redisFree) {}

absl::Status RedisConnection::Check(const RedisAddress& address, const SharingOptions& options) {
  if (!address.password.empty() && !options.password_file.empty()) {
    return InvalidArgument("give the password in the URL or in --shared-cache-password-file, ",
                           "not in both");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string password, PasswordOf(address, options));
  if (password.empty() && !address.user.empty()) {
    return InvalidArgument("the URL has a user but no password; write USER:PASSWORD@ or ",
                           ":PASSWORD@, or give --shared-cache-password-file");
  }
  if (address.tls) return Tls::Load(options).status();
  if (!options.ca_file.empty() || !options.certificate_file.empty() || !options.key_file.empty()) {
    return InvalidArgument("certificates are for TLS, so the URL must start with rediss://");
  }
  return absl::OkStatus();
}

absl::StatusOr<RedisConnection> RedisConnection::Open(const RedisAddress& address,
                                                      const SharingOptions& options) {
  const redisOptions settings = {
      .type = REDIS_CONN_TCP,
      .options = REDIS_OPT_PREFER_IP_UNSPEC,
      .connect_timeout = &kTimeout,
      .command_timeout = &kTimeout,
      .endpoint = {.tcp = {.ip = address.host.c_str(), .port = address.port}}};
  RedisConnection connection(redisConnectWithOptions(&settings));
  redisContext* const context = connection.context_.get();
  if (context == nullptr) return ResourceExhausted("out of memory");
  if (context->err != 0) return absl::UnavailableError(context->errstr);
  context->reader->maxelements = kMaxReplyItems;
  if (address.tls) {
    ABSL_ASSIGN_OR_RETURN(const Tls tls, Tls::Load(options));
    ABSL_RETURN_IF_ERROR(tls.Secure(*context, address.host));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string password, PasswordOf(address, options));
  if (!password.empty()) {
    ABSL_RETURN_IF_ERROR(connection.Authenticate(address.user, password));
  }
  if (address.database != 0) {
    ABSL_RETURN_IF_ERROR(connection.Call({"SELECT", absl::StrCat(address.database)}).status());
  }
  return connection;
}

absl::Status RedisConnection::Authenticate(const std::string& user, const std::string& password) {
  absl::Status status =
      (user.empty() ? Call({"AUTH", password}) : Call({"AUTH", user, password})).status();
  // The store's error text is dropped because it may repeat the password.
  if (!absl::IsFailedPrecondition(status)) return status;
  return absl::UnauthenticatedError("it refused the user or the password");
}

absl::StatusOr<std::vector<std::string>> RedisConnection::Call(
    const std::vector<std::string>& command) {
  std::vector<const char*> words;
  std::vector<size_t> lengths;
  for (const std::string& word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(redisCommandArgv(context_.get(), static_cast<int>(words.size()),
                                                words.data(), lengths.data())),
      freeReplyObject);
  if (reply == nullptr) {
    const bool late = context_->err == REDIS_ERR_IO && errno == EAGAIN;
    return absl::UnavailableError(late ? "no answer in time" : context_->errstr);
  }
  if (reply->type == REDIS_REPLY_ERROR) {
    return FailedPrecondition("it answered ", Quote(TextOf(*reply)));
  }
  if (reply->type != REDIS_REPLY_ARRAY) return std::vector{TextOf(*reply)};
  std::vector<std::string> items;
  for (const redisReply* item : std::span(reply->element, reply->elements)) {
    items.push_back(TextOf(*item));
  }
  return items;
}

}  // namespace opserve
