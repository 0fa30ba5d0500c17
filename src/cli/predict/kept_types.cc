#include "cli/predict/kept_types.h"

#include <map>
#include <mutex>

#include "formats/arrow/columnar_file.h"
#include "formats/arrow/partitions.h"

namespace treering {
namespace {

// It is equal for equal types, and does not depend on the order of the files.
std::string key_of(const ArrowSchema& type) {
  return std::string(type.dictionary != nullptr ? type.dictionary->format : type.format) + ' ' +
         std::string(metadata_of(type, "ARROW:extension:name").value_or(""));
}

// Times other than plain dates stay text, since Arrow does not parse all of their spellings.
const char* format_of(ValueKind kind, std::string_view value) {
  constexpr std::size_t kDateLength = 10;
  if (kind == ValueKind::kInteger) return "l";
  if (kind == ValueKind::kReal) return "g";
  if (kind == ValueKind::kBoolean) return "b";
  return kind == ValueKind::kDate && value.size() == kDateLength ? "tdD" : "u";
}

}  // namespace

KeptTypes find_kept_types(const FileSet& source, std::span<const std::string> names,
                          ThreadPool& pool) {
  std::vector<std::map<std::string, std::shared_ptr<const ArrowSchema>>> found(names.size());
  std::mutex mutex;
  pool.run(names.empty() ? 0 : source.files.size(), [&](std::size_t index, std::size_t /*thread*/) {
    const DataFile& stored = source.files[index];
    if (stored->stored_size() == 0) return;
    const auto file =
        std::make_shared<ColumnarFile>(stored, source.dialect.value().container.value());
    const std::scoped_lock lock(mutex);
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (const std::optional<std::size_t> field = file->find_field(names[i])) {
        const ArrowSchema& type = file->field(*field);
        found[i].try_emplace(key_of(type), file, &type);
        continue;
      }
      for (const auto& [key, value] : partitions_of(stored->name())) {
        if (key != names[i] || !value || !source.partitions.contains(key)) continue;
        const ArrowSchema type{.format = format_of(source.partitions.at(key), *value)};
        found[i].try_emplace(key_of(type), std::make_shared<ArrowSchema>(type));
        if (found[i].contains("u ")) found[i].erase("tdD ");
      }
    }
  });
  KeptTypes types(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (const auto& [key, type] : found[i]) types[i].push_back(type);
  }
  return types;
}

}  // namespace treering
