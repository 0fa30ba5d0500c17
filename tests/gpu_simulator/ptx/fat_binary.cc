#include "gpu_simulator/ptx/fat_binary.h"

#include <fatbinary_section.h>

#include <cstdint>
#include <cstring>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

// NVIDIA does not document these layouts. They are what nvcc 13 writes.
struct Header {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t content_bytes;
};

struct Entry {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t content_bytes;
  std::uint32_t compressed_bytes;
  std::uint32_t options_offset;
  std::uint16_t minor_version;  // of the PTX
  std::uint16_t major_version;
  std::int32_t architecture;
};

constexpr std::uint32_t kMagic = 0xBA55ED50;
constexpr std::uint16_t kPtx = 1;

template <class T>
T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

}  // namespace

EmbeddedPtx find_ptx(const void* wrapper, const Settings& settings) {
  const char* at =
      reinterpret_cast<const char*>(static_cast<const __fatBinC_Wrapper_t*>(wrapper)->data);
  const auto header = read<Header>(at);
  if (header.magic != kMagic) unsupported("this format of fat binary");
  at += header.header_bytes;
  EmbeddedPtx best;
  std::uint64_t version = 0;
  bool has_machine_code = false;
  for (const char* const end = at + header.content_bytes; at < end;) {
    const auto entry = read<Entry>(at);
    const std::string_view content(at + entry.header_bytes, entry.content_bytes);
    at += entry.header_bytes + entry.content_bytes;
    if (entry.architecture > settings.capability) continue;
    if (entry.kind != kPtx) {
      has_machine_code |= entry.architecture / 10 == settings.capability / 10;
    } else if (entry.compressed_bytes != 0) {
      unsupported("compressed PTX: use --compress-mode=none");
    } else if (entry.architecture > best.architecture) {
      best = {content, entry.architecture};
      version = 10U * entry.major_version + entry.minor_version;
    }
  }
  if (best.text.empty()) {
    if (has_machine_code) unsupported("machine code without PTX that is as old");
    throw Refusal{cudaErrorNoKernelImageForDevice};
  }
  if (!has_machine_code && version > settings.newest_ptx) {
    throw Refusal{cudaErrorUnsupportedPtxVersion};
  }
  return best;
}

}  // namespace gpu_simulator
