#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/threads.h"
#include "formats/file_set.h"

namespace treering {

using KeptTypes = std::vector<std::vector<std::shared_ptr<const ArrowSchema>>>;

// For each of the named columns of Parquet or Arrow IPC files, the different types that the files
// give it. A Parquet output needs one that holds them all before its first row, so this reads every
// footer.
KeptTypes find_kept_types(const FileSet& source, std::span<const std::string> names,
                          ThreadPool& pool);

}  // namespace treering
