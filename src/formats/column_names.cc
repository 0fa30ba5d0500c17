#include "formats/column_names.h"

#include <algorithm>
#include <clocale>
#include <cstring>
#include <cwctype>
#include <map>
#include <set>

#include "base/encoding.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/cells/category_value.h"
#include "formats/cells/cells.h"

namespace treering {

std::string fold_case(std::string_view name) {
  // The process's own locale may be anything, and differ between workers.
  static locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::string folded = lower_case(std::string(name));
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  if (unicode == nullptr || std::ranges::all_of(folded, is_ascii) || !is_utf8(folded))
    return folded;
  std::string wide = convert(folded, "UTF-8", "WCHAR_T").text;
  for (std::size_t at = 0; at < wide.size(); at += sizeof(wint_t)) {
    wint_t character = 0;
    std::memcpy(&character, &wide[at], sizeof(character));
    character = ::towlower_l(character, unicode);
    std::memcpy(&wide[at], &character, sizeof(character));
  }
  return convert(wide, "WCHAR_T").text;
}

std::optional<std::size_t> find_name(std::span<const std::string> header, const std::string& name) {
  auto found = std::ranges::find(header, name);
  if (found != header.end()) return found - header.begin();
  const std::string folded = fold_case(name);
  found = std::ranges::find(header, folded, fold_case);
  if (found == header.end()) return std::nullopt;
  const auto other = std::ranges::find(found + 1, header.end(), folded, fold_case);
  if (other != header.end() && *other != *found) {
    refuse("{} could be the column {} or {}; name one in its own letter case", quote(name),
           quote(*found), quote(*other));
  }
  return found - header.begin();
}

void respell_as(std::vector<std::string>& header, std::span<const std::string> names) {
  std::set<std::string_view> absent(names.begin(), names.end());
  for (const std::string& name : header) absent.erase(name);
  if (absent.empty()) return;
  std::multimap<std::string, std::string_view> by_folded;
  for (const std::string_view name : absent)
    by_folded.emplace(fold_case(without_padding(name)), name);
  const std::set<std::string_view> known(names.begin(), names.end());
  for (std::string& name : header) {
    const std::string folded = fold_case(without_padding(name));
    if (!known.contains(name) && by_folded.count(folded) == 1)
      name = by_folded.find(folded)->second;
  }
}

bool mostly_names(std::span<const std::string> fields, std::span<const std::string> names) {
  std::set<std::string> unseen;
  for (const std::string& name : names) unseen.insert(fold_case(without_padding(name)));
  std::size_t found = 0;
  std::size_t unusual = 0;
  bool has_word = false;
  for (const std::string& field : fields) {
    if (unseen.erase(fold_case(field)) == 0) continue;
    ++found;
    unusual += field.size() > 2 ? 1 : 0;
    has_word = has_word || (!field.empty() && !to_number(field));
  }
  // Names that are numbers could be values too, so all must be there, or most if they are as long
  // as years.
  return has_word ? 2 * found >= std::min(fields.size(), names.size())
                  : found > 0 && (unseen.empty() || (unusual > 1 && 2 * unusual > names.size()));
}

}  // namespace treering
