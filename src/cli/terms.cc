#include "cli/terms.h"

#include <algorithm>
#include <cctype>

namespace treering {
namespace {

std::string as_flag(const Option& option) {
  if (!option.value || option.value == "yes") return "--" + option.name;
  if (option.value == "no") return "--no-" + option.name;
  const bool needs_quotes = std::ranges::any_of(
      *option.value, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; });
  return fmt::format("--{0} {2}{1}{2}", option.name, *option.value, needs_quotes ? "\"" : "");
}

}  // namespace

std::string command_terms(const Phrase& phrase) { return phrase.spelt(as_flag); }

}  // namespace treering
