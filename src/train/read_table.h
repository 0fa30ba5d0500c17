#pragma once

// Reads files into Tables.

#include <cstddef>
#include <functional>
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
  Terms terms = neutral_terms;  // how warnings spell the names of options
};

struct FileTable {
  Table table;
  FileDoubts doubts;
  // Reads the shard of any seat, with no collective calls. It is set only if the job may shrink.
  std::function<Table(Seat)> read_shard;
};

// Collective, and one entry in the job's log. Returns this worker's shard. A restarted worker reads
// it again alone, and is refused if its rows are not those that it had.
FileTable read_table(Job& job, const TableRequest& request);

// Reads all rows, with no collective calls. The files may be empty, as one worker's shard may be.
FileTable read_whole_table(const TableRequest& request, std::size_t threads);

}  // namespace treering
