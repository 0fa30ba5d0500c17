#include "net/token.h"

#include <sodium.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file.h"

namespace treering {
namespace {

std::string private_secret() {
  namespace fs = std::filesystem;
  const auto configuration = configuration_folder();
  if (!configuration) refuse("set TREERING_TOKEN to one secret for the tracker and all workers");
  const fs::path folder = *configuration;
  const fs::path path = folder / "secret";
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    fs::create_directories(folder, ignored);
    std::string draft = folder / "secret-XXXXXX";
    const Descriptor fd(::mkstemp(draft.data()));
    // Linking fails if the name exists, so of several processes that race, one secret wins.
    const bool made = fd && write_all(fd.get(), random_hex(32)) &&
                      (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int cause = errno;
    ::unlink(draft.c_str());
    if (!made) {
      refuse("cannot create {}: {}\n  next: set TREERING_TOKEN to one secret for the whole job",
             path.string(), system_message(cause));
    }
  }
  std::string secret = read_file(path, 4096);
  while (secret.ends_with('\n')) secret.pop_back();  // as $(cat secret) does
  if (secret.empty()) refuse("{} is empty; remove it, and a new secret is made", path.string());
  return secret;
}

bool is_encryption_off() {
  const std::string setting = environment_variable("TREERING_ENCRYPTION").value_or("on");
  if (setting != "on" && setting != "off")
    refuse("TREERING_ENCRYPTION is {}, but it can be on or off", quote(setting));
  return setting == "off";
}

const unsigned char* as_chars(const void* data) { return static_cast<const unsigned char*>(data); }

}  // namespace

std::optional<std::string> configuration_folder() {
  if (const auto config = environment_variable("XDG_CONFIG_HOME")) return *config + "/treering";
  if (const auto home = environment_variable("HOME")) return *home + "/.config/treering";
  return std::nullopt;
}

Token::Token(std::string_view secret) : allows_plain_text_(is_encryption_off()) {
  crypto_hash_sha256(key_.data(), as_chars(secret.data()), secret.size());
}

Token Token::for_job(std::string_view job) const {
  return Token(std::string(key_.begin(), key_.end()) + std::string(job));
}

Token::Proof Token::prove(std::span<const std::byte> challenge) const {
  Proof proof{};
  crypto_auth(proof.data(), as_chars(challenge.data()), challenge.size(), key_.data());
  return proof;
}

bool Token::accepts(const Proof& proof, std::span<const std::byte> challenge) const {
  return crypto_auth_verify(proof.data(), as_chars(challenge.data()), challenge.size(),
                            key_.data()) == 0;
}

Token token_for(const Variables& variables, const std::string& job) {
  if (const auto given = variables.text("TREERING_TOKEN")) return Token(*given);
  const Token of_user(private_secret());
  return job.empty() ? of_user : of_user.for_job(job);
}

}  // namespace treering
