#include <fmt/format.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/result_text.h"
#include "model/model_file.h"

namespace treering {
namespace {

std::string list_importance(const Model& model, Importance kind, DumpFormat format) {
  std::string text;
  for (const auto& [feature, score] : ranked_importance(model.trees, kind)) {
    const std::string name = model.schema.name_of(feature);
    if (format == DumpFormat::kJson) {
      text += fmt::format("{}\n  {}: {}", text.empty() ? "" : ",", json_string(name), score);
    } else {
      text += fmt::format("{}\t{}\n", on_one_line(inert_cell(name)), score);
    }
  }
  return format == DumpFormat::kJson ? "{" + text + "\n}\n" : text;
}

}  // namespace

int execute(const DumpCommand& command) {
  const Model model = load_model(command.model);
  write_result(command.importance ? list_importance(model, *command.importance, command.format)
                                  : dump(model, command.format, command.stats));
  return 0;
}

}  // namespace treering
