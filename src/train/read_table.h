#pragma once

// Text files as Tables.

#include <cstddef>
#include <string>

#include "base/phrase.h"
#include "collective/job.h"
#include "dataset/tables/table.h"
#include "formats/options.h"
#include "serve/file_doubts.h"

namespace treering {

struct TableRequest {
  std::string path;
  DataOptions options;
  bool interval = false;  // the labels are a lower and an upper bound
  bool first_index_is_given = false;
  Terms terms = neutral_terms;  // words the options that warnings mention
};

struct FileTable {
  Table table;
  FileDoubts doubts;
};

// Collective, and one entry in the job's log. The part of `rank`, which is this worker's. A
// restarted worker reads it again alone, and is refused if its rows are not those that it had.
FileTable read_table(Job& job, std::size_t rank, const TableRequest& request);

// Local. There may be no rows, as in one worker's own shard.
FileTable read_whole_table(const TableRequest& request, std::size_t threads);

}  // namespace treering
