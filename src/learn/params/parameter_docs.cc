#include <fmt/format.h>

#include "learn/params/parameter.h"

namespace treering {
namespace {

constexpr std::string_view kHead = R"(# Parameters

These are all of XGBoost's parameters, with its names, aliases and defaults. Give them as `key=value`
on the command line, and as a dictionary in Python or C++. An unknown name is an error that suggests
the nearest. `make format` writes this page from the table in `src/learn/params/parameter_table.cc`.
)";

std::string rows_for(Support support) {
  std::string text;
  for (const Parameter& parameter : parameters()) {
    if (parameter.support != support) continue;
    text += fmt::format("| `{}` |", fmt::join(parameter.names, "`, `"));
    if (support == Support::kSupported)
      text += fmt::format(" {} |", parameter.show ? parameter.show({}) : "");
    text += fmt::format(" {} |\n", parameter.help);
  }
  return text;
}

}  // namespace

std::string document_parameters() {
  return fmt::format(
      "{}\n## Supported\n\n| name | default | notes |\n|---|---|---|\n{}"
      "\n## Accepted, with no effect\n\n| name | why |\n|---|---|\n{}"
      "\n## Refused\n\n| name | what is accepted, or why nothing is |\n|---|---|\n{}",
      kHead, rows_for(Support::kSupported), rows_for(Support::kNoEffect),
      rows_for(Support::kRefused));
}

}  // namespace treering
