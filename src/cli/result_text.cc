#include "cli/result_text.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "formats/cells/cells.h"

namespace treering {
namespace {

// A sign alone, or before a number or a word as in "-1" and "+ve", computes nothing.
bool is_formula(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_not_of(" \t\n"), cell.size()));
  if (cell.starts_with('=') || cell.starts_with('@')) return true;
  if (!cell.starts_with('+') && !cell.starts_with('-')) return false;
  const auto is_plain = [](unsigned char c) {
    return std::isalpha(c) != 0 || c == '+' || c == '-';
  };
  return !to_number(cell) && !std::ranges::all_of(cell, is_plain);
}

}  // namespace

std::string inert_cell(const std::string& name) {
  return (is_formula(name) ? "'" : "") + printable(name);
}

std::string inert_id(const std::string& id) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-. ").find(static_cast<char>(c)) != std::string_view::npos;
  };
  const bool has_sign = id.starts_with('-') || id.starts_with('+') || id.starts_with('@');
  return has_sign && std::all_of(id.begin() + 1, id.end(), is_plain) ? id : inert_cell(id);
}

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",;\t\"\n\r") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::optional<char> separator_for(const std::optional<std::string>& path) {
  static constexpr std::array<std::string_view, 12> kCompressed = {
      ".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".br", ".zip", ".7z", ".tar", ".tgz"};
  static constexpr std::array<std::string_view, 23> kOtherFormats = {
      ".feather", ".arrow", ".ipc",    ".orc", ".avro",   ".json", ".jsonl", ".ndjson",
      ".ubj",     ".npy",   ".npz",    ".pkl", ".pickle", ".h5",   ".hdf5",  ".xlsx",
      ".xls",     ".ods",   ".sqlite", ".db",  ".rds",    ".mat",  ".xml"};
  const std::string name = lower_case(path.value_or(""));
  const auto ends_it = [&](std::string_view ending) { return name.ends_with(ending); };
  if (ends_it(".parquet") || ends_it(".parq") || ends_it(".pq")) return std::nullopt;
  const bool compressed = std::ranges::any_of(kCompressed, ends_it);
  if (compressed || std::ranges::any_of(kOtherFormats, ends_it)) {
    refuse(
        "--output is {}, but predictions are written only as plain text or Parquet\n  next: end "
        "the name in "
        ".csv, .tsv or .parquet, and {}",
        quote(path.value_or("")),
        compressed ? "compress that file; or leave out --output, and pipe the lines to a compressor"
                   : "convert that file");
  }
  return ends_it(".tsv") ? '\t' : ',';
}

}  // namespace treering
