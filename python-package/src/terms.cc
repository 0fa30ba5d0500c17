#include <algorithm>
#include <map>

#include "bindings.h"
#include "formats/options.h"

namespace treering::python {
namespace {

// The options that follow a file's path, other than kTextOptions, and their names there.
const std::map<std::string, std::string>& path_options() {
  static const std::map<std::string, std::string> kNames = {{"label", "label_column"},
                                                            {"weight", "weight_column"},
                                                            {"group", "group_column"},
                                                            {"base-margin", "base_margin_column"},
                                                            {"ignore", "ignore"},
                                                            {"categorical", "categorical"},
                                                            {"format", "format"},
                                                            {"header", "header"},
                                                            {"indexing-mode", "indexing_mode"}};
  return kNames;
}

bool follows_path(const Option& option) {
  return path_options().contains(option.name) ||
         std::ranges::count(kTextOptions, option.name, &TextOption::name) > 0;
}

std::string as_argument(const Option& option) {
  if (option.name == "data") return fmt::format("the path '{}'", option.value.value_or(""));
  if (option.name == "rounds") return "num_boost_round";
  if (option.name == "early-stopping") return "early_stopping_rounds";
  const auto renamed = path_options().find(option.name);
  std::string name = renamed == path_options().end() ? option.name : renamed->second;
  std::ranges::replace(name, '-', '_');
  const bool in_path = follows_path(option);
  if (in_path) name.insert(0, "?");
  if (!option.value) return name;
  if (option.value == "yes") return name + (in_path ? "=1" : "=True");
  if (option.value == "no") return name + (in_path ? "=0" : "=False");
  return name + "=" + (option.value == " " ? "space" : *option.value);
}

}  // namespace

std::string python_terms(const Phrase& phrase) {
  std::string text = phrase.spelt(as_argument);
  if (std::ranges::any_of(phrase.options(), follows_path)) {
    text +=
        "\n  note: such options follow the path, as in "
        "'train.csv?label_column=price&ignore=id,date'";
  }
  return text;
}

}  // namespace treering::python
