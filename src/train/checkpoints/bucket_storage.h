#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/object_url.h"
#include "train/checkpoints/storage.h"

namespace treering {

// Keeps checkpoints in a folder of an object store, which must be apart from `data_paths`.
//
// A store has no lock that ends with its holder, and a job that was killed must be resumable at
// once. So the folder belongs to the latest job that wrote to it, and an earlier job's writes fail.
std::unique_ptr<Storage> bucket_storage(ObjectUrl folder, std::vector<std::string> data_paths);

}  // namespace treering
