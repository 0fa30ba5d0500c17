#pragma once

#include <cstdint>

#include "base/threads.h"
#include "dataset/dataset.h"

namespace treering {

// A hash of a worker's rows and their global positions. Its sum over all workers identifies a set,
// however the rows are divided or stored. Checkpoints hold it, so it must never change.
std::uint64_t fingerprint(const Dataset& data, ThreadPool& pool);

// Of the names, types, categories and classes. Checkpoints hold it too. How the rows were read is
// left out, since their own fingerprints show that.
std::uint64_t fingerprint(const Schema& schema);

}  // namespace treering
