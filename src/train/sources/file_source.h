#pragma once

#include <memory>

#include "dataset/files/loader.h"
#include "train/sources/source.h"

namespace treering {

// Reads each worker's share of some files. The raw values are freed once they are binned, and are
// read again if the job shrinks or grows.
std::shared_ptr<Source> file_source(LoadRequest request, JobFacts facts = {});

}  // namespace treering
