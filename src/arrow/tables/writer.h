#pragma once

#include "io/arrow_tables.h"

namespace treering {

std::unique_ptr<ParquetWriter> make_parquet_writer(std::vector<std::string> names, ByteSink out);

}  // namespace treering
