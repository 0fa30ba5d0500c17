#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/variables.h"

namespace treering {

// The user's, which holds the default secret. It need not exist yet.
std::optional<std::string> configuration_folder();

// The job's secret. It is never sent: each side proves that it knows it.
class Token {
 public:
  using Proof = std::array<unsigned char, 32>;

  explicit Token(std::string_view secret);

  // From a private file in the user's configuration folder, made on first use.
  static Token of_user();

  // Another for each job, so that one user's jobs cannot take each other's workers.
  Token for_job(std::string_view job) const;

  Proof prove(std::span<const std::byte> challenge) const;
  bool accepts(const Proof& proof, std::span<const std::byte> challenge) const;

 private:
  std::array<unsigned char, 32> key_{};
};

// TREERING_TOKEN, or else the user's. `job` is a scheduler's name for the job, or empty.
Token token_for(const Variables& variables = Variables(), const std::string& job = "");

}  // namespace treering
