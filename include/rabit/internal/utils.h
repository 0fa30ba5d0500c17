#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace rabit {
namespace utils {

// All take printf's formats. These three throw dmlc::Error, which ends the job unless it is caught.
void Check(bool holds, const char* format, ...);
void Assert(bool holds, const char* format, ...);
[[noreturn]] void Error(const char* format, ...);

void Printf(const char* format, ...);
int SPrintf(char* out, std::size_t size, const char* format, ...);

}  // namespace utils

// Null for an empty one.
template <class Container>
auto BeginPtr(Container& values) -> decltype(&values[0]) {
  return values.empty() ? nullptr : &values[0];
}

}  // namespace rabit
