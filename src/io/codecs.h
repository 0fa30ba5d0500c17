#pragma once

// The libraries that unpack gzip and zstd, behind one interface.

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace treering {

// Unpacks a series of gzip members or zstd frames.
class Codec {
 public:
  struct Step {
    std::size_t used = 0;  // bytes of input
    std::size_t made = 0;  // bytes of output
    bool ends_member = false;
    std::string error;  // empty unless the input is damaged
  };

  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  // It may make output from no input. It does nothing only if it needs more input.
  virtual Step unpack(std::string_view input, std::span<char> output) = 0;
};

// Intel's ISA-L unpacks gzip several times as fast as zlib. Distributions have it only as a shared
// library, so it is loaded on first use. This returns null if it is not there.
std::unique_ptr<Codec> isal_codec();
std::unique_ptr<Codec> zlib_codec();
std::unique_ptr<Codec> zstd_codec();

// The fastest codec for a file that starts with these bytes, or null if it is not gzip or zstd.
std::unique_ptr<Codec> codec_for(std::string_view start);

}  // namespace treering
