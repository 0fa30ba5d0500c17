#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace treering {

// Quick, and no defence against someone who means harm.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

std::string sha256_hex(std::string_view text);

// From the system's secure source.
void fill_random(std::span<unsigned char> out);
std::string random_hex(std::size_t bytes);
std::uint64_t random_id();

}  // namespace treering
