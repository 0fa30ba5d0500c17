#include "formats/file_set.h"

#include "base/hash.h"
#include "formats/sniff/sniff.h"

namespace treering {

FileSet::FileSet(const std::string& pattern, DataOptions given,
                 std::span<const std::string> known_columns)
    : files(list_files(pattern, given.encoding, given.held_pipes)), options(std::move(given)) {
  Sniffed found = sniff(files, options, known_columns);
  dialect = std::move(found.dialect);
  doubtful_columns = std::move(found.doubtful_columns);
  fingerprint = found.head_checksum;
  for (const DataFile& file : files) {
    const std::uint64_t size = file->stored_size();
    fingerprint = checksum(std::as_bytes(std::span(&size, 1)), fingerprint);
  }
}

}  // namespace treering
