#include "server/auth/token_file.h"

#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/hash.h"
#include "core/base/text.h"

namespace opserve {
namespace {

using Words = std::vector<std::string_view>;

std::string Digest(std::string_view token) {
  Sha256 hash;
  hash.Add(token);
  return hash.FinishAsHex();
}

// A '#' inside a word starts no comment, or it would cut a token short unnoticed.
Words WordsBeforeComment(std::string_view line) {
  Words words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find_if(words, [](auto word) { return word.starts_with('#'); }),
              words.end());
  return words;
}

absl::StatusOr<Role> ParseRole(std::string_view word) {
  for (const Role role : {Role::kUser, Role::kAdmin}) {
    if (absl::EqualsIgnoreCase(word, Name(role))) return role;
  }
  return InvalidArgument("the first word must be the role, 'user' or 'admin'");
}

// The characters are those of RFC 6750.
absl::Status CheckToken(std::string_view token) {
  constexpr size_t kMinLength = 16;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._~+/=", c);
  };
  if (const auto bad = std::ranges::find_if_not(token, allowed); bad != token.end()) {
    return InvalidArgument("character ", bad - token.begin() + 1,
                           " of the token is not a letter, a digit or one of -._~+/=");
  }
  if (token.size() < kMinLength) {
    return InvalidArgument("the token has fewer than ", kMinLength,
                           " characters; `openssl rand -hex 32` makes a good one");
  }
  return absl::OkStatus();
}

absl::StatusOr<Role> CheckLine(const Words& words) {
  if (words.size() != 2) {
    return InvalidArgument("expected two words, ROLE TOKEN, and found ", words.size());
  }
  ABSL_ASSIGN_OR_RETURN(const Role role, ParseRole(words[0]));
  ABSL_RETURN_IF_ERROR(CheckToken(words[1]));
  return role;
}

}  // namespace

std::string_view Name(Role role) { return role == Role::kAdmin ? "admin" : "user"; }

absl::StatusOr<std::unique_ptr<TokenFile>> TokenFile::Open(const std::string& path) {
  std::unique_ptr<TokenFile> tokens(new TokenFile);
  const WatchedFiles::File file{"--token-file", path};
  const auto apply = [self = tokens.get(), file](const WatchedFiles::Texts& texts) {
    return WithContext(self->Apply(texts[0]), file.Describe());
  };
  ABSL_ASSIGN_OR_RETURN(tokens->file_, WatchedFiles::Start({file}, apply));
  return tokens;
}

std::optional<Bearer> TokenFile::Find(std::string_view token) const {
  const std::string digest = Digest(token);
  std::optional<Bearer> found;
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (CRYPTO_memcmp(entry.digest.data(), digest.data(), digest.size()) == 0) found = entry.bearer;
  }
  return found;
}

absl::StatusOr<TokenFile::Entries> TokenFile::Parse(std::string_view text) {
  const auto [clean, is_binary] = DecodeText(text);
  if (is_binary) return InvalidArgument("it is not UTF-8 text; save it as such");
  Entries entries;
  absl::flat_hash_map<std::string_view, int> first_lines;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(clean, '\n')) {
    const std::string where = absl::StrCat("line ", ++number);
    const Words words = WordsBeforeComment(line);
    if (words.empty()) continue;
    const absl::StatusOr<Role> role = CheckLine(words);
    if (!role.ok()) return WithContext(role.status(), where);
    if (const auto [first, is_new] = first_lines.emplace(words[1], number); !is_new) {
      return InvalidArgument(where, ": the token is on line ", first->second, " already");
    }
    entries.push_back({Digest(words[1]), {*role, number}});
  }
  if (entries.empty()) return InvalidArgument("it holds no token; write lines of ROLE TOKEN");
  return entries;
}

absl::Status TokenFile::Apply(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(Entries entries, Parse(text));
  const auto admins = std::ranges::count(entries, Role::kAdmin,
                                         [](const Entry& entry) { return entry.bearer.role; });
  const auto users = std::ssize(entries) - admins;
  {
    const std::scoped_lock lock(mutex_);
    entries_ = std::move(entries);
  }
  spdlog::info("tokens in force: {} user, {} admin", users, admins);
  return absl::OkStatus();
}

}  // namespace opserve
