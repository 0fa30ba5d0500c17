#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace treering {

// A fast hash (xxHash) that detects accidental damage. It is not cryptographic.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

std::string sha256_hex(std::string_view text);

// These three use the system's cryptographically secure generator.
void fill_random(std::span<unsigned char> out);
std::string random_hex(std::size_t bytes);
std::uint64_t random_id();

}  // namespace treering
