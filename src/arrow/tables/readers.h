#pragma once

#include "io/arrow_tables.h"

namespace treering {

std::unique_ptr<RowGroups> open_row_groups(Container container, ByteSource source);

}  // namespace treering
