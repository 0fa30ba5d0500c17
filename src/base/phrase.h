#pragma once

// Messages that mention an option without spelling it.
//
// The command takes `--quote none`, and Python takes `?quote=none`. Code below the fronts knows
// neither form. It records which option and which value it means, and the front that shows the
// message words them:
//
//   throw OptionError(phrase("{} has stray quotes; add {}", path, Option{"quote", "none"}));

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "base/error.h"

namespace treering {

struct Option {
  std::string name;                  // in lower case, with hyphens between its words
  std::optional<std::string> value;  // "yes" or "no" for a switch

  auto fields() { return std::tie(name, value); }
};

// Text with options in it.
class Phrase {
 public:
  Phrase() = default;
  // NOLINTBEGIN(misc-explicit-constructor): text and options are the simplest phrases
  Phrase(std::string_view text);
  Phrase(const std::string& text) : Phrase(std::string_view(text)) {}
  Phrase(const char* text) : Phrase(std::string_view(text)) {}
  Phrase(Option option);
  // NOLINTEND(misc-explicit-constructor)

  // Replaces each {} in `format` with the next argument.
  Phrase(fmt::string_view format, std::span<const Phrase> arguments);

  Phrase& operator+=(const Phrase& more);

  bool empty() const { return parts_.empty(); }
  std::vector<Option> options() const;
  std::string spelt(std::string (*spell)(const Option&)) const;

  auto fields() { return std::tie(parts_); }

 private:
  std::vector<std::variant<std::string, Option>> parts_;
};

template <class T>
using PhraseArgument = std::string_view;

// Like fmt::format, but the arguments may be options and phrases. Only a bare {} is allowed.
template <class... Args>
Phrase phrase(fmt::format_string<PhraseArgument<Args>...> format, const Args&... args) {
  const auto to_phrase = []<class T>(const T& argument) -> Phrase {
    if constexpr (std::is_arithmetic_v<T>) {
      return fmt::format("{}", argument);
    } else {
      return argument;
    }
  };
  const std::array<Phrase, sizeof...(Args)> arguments = {to_phrase(args)...};
  return {format, arguments};
}

// How a front words a phrase for its users.
using Terms = std::string (*)(const Phrase&);

// Writes options as `name` or `name=value`.
std::string neutral_terms(const Phrase& phrase);

// An InputError whose message may mention options. `what()` has them in neutral terms.
class OptionError : public InputError {
 public:
  explicit OptionError(const Phrase& message)
      : InputError(neutral_terms(message)), message_(std::make_shared<Phrase>(message)) {}

  const Phrase& message() const { return *message_; }

 private:
  std::shared_ptr<const Phrase> message_;  // shared, so that copying the exception cannot throw
};

// The message of any exception, with its options if it has some.
Phrase phrase_of(const std::exception& error);

// Like `describe(error)`, with the options in a front's own terms.
Failure describe(const std::exception& error, Terms terms);

}  // namespace treering
