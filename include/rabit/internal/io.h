#pragma once

#include "rabit/serializable.h"
#include "treering/memory_stream.h"

namespace rabit {
namespace utils {

using SeekStream = dmlc::SeekStream;
using MemoryFixSizeBuffer = treering::BufferStream;
using MemoryBufferStream = treering::StringStream;

}  // namespace utils
}  // namespace rabit
