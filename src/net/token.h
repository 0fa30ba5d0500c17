#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/variables.h"

namespace treering {

// Returns the user's configuration folder, which holds the default secret. It may not exist yet.
std::optional<std::string> configuration_folder();

// The job's secret. It is never sent: each side proves that it knows it, and derives the keys of
// its links from it.
class Token {
 public:
  using Proof = std::array<unsigned char, 32>;

  // Refuses a wrong TREERING_ENCRYPTION.
  explicit Token(std::string_view secret);

  // True under TREERING_ENCRYPTION=off. A link is encrypted unless both of its ends allow this.
  bool allows_plain_text() const { return allows_plain_text_; }

  // Derives a token for one job, so that one user's jobs cannot take each other's workers.
  Token for_job(std::string_view job) const;

  Proof prove(std::span<const std::byte> challenge) const;
  bool accepts(const Proof& proof, std::span<const std::byte> challenge) const;

 private:
  std::array<unsigned char, 32> key_{};
  bool allows_plain_text_;
};

// Returns TREERING_TOKEN, or else the secret in a private file in the configuration folder, which
// is made on first use. `job` is a scheduler's name for the job, or empty.
Token token_for(const Variables& variables = Variables(), const std::string& job = "");

}  // namespace treering
