#pragma once

#include "io/arrow_tables.h"

namespace treering {

std::unique_ptr<RowGroups> open_parquet(ByteSource source);
std::unique_ptr<RowGroups> open_ipc_file(ByteSource source);
std::unique_ptr<RowGroups> open_ipc_stream(ByteSource source);

}  // namespace treering
