#include "base/phrase.h"

#include <utility>

namespace treering {

Phrase::Phrase(std::string_view text) {
  if (!text.empty()) parts_.emplace_back(std::string(text));
}

Phrase::Phrase(Option option) { parts_.emplace_back(std::move(option)); }

Phrase::Phrase(fmt::string_view format, std::span<const Phrase> arguments) {
  constexpr std::string_view kSlot = "{}";
  std::string_view rest(format.data(), format.size());
  for (const Phrase& argument : arguments) {
    const std::size_t slot = rest.find(kSlot);
    if (slot == std::string_view::npos) break;
    *this += rest.substr(0, slot);
    *this += argument;
    rest.remove_prefix(slot + kSlot.size());
  }
  *this += rest;
}

Phrase& Phrase::operator+=(const Phrase& more) {
  parts_.insert(parts_.end(), more.parts_.begin(), more.parts_.end());
  return *this;
}

std::vector<Option> Phrase::options() const {
  std::vector<Option> found;
  for (const auto& part : parts_) {
    if (const auto* const option = std::get_if<Option>(&part)) found.push_back(*option);
  }
  return found;
}

std::string Phrase::spelt(std::string (*spell)(const Option&)) const {
  std::string text;
  for (const auto& part : parts_) {
    const auto* const option = std::get_if<Option>(&part);
    text += option != nullptr ? spell(*option) : std::get<std::string>(part);
  }
  return text;
}

std::string neutral_terms(const Phrase& phrase) {
  return phrase.spelt([](const Option& option) {
    return option.value ? option.name + "=" + *option.value : option.name;
  });
}

Phrase phrase_of(const std::exception& error) {
  const auto* const with_options = dynamic_cast<const OptionError*>(&error);
  return with_options != nullptr ? with_options->message() : Phrase(describe(error).message);
}

Failure describe(const std::exception& error, Terms terms) {
  return {describe(error).status, terms(phrase_of(error))};
}

}  // namespace treering
