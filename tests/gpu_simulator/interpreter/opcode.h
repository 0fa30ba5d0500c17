#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

// `add.rn.f32` is the name `add` and two modifiers. Decoding takes each modifier that it obeys,
// and one that is left over makes the instruction unsupported.
class Opcode {
 public:
  explicit Opcode(std::string_view text) : name_(text.substr(0, text.find('.'))) {
    for (text.remove_prefix(name_.size()); !text.empty();) {
      modifiers_.push_back(text.substr(1, text.find('.', 1) - 1));
      text.remove_prefix(modifiers_.back().size() + 1);
    }
  }

  std::string_view name() const { return name_; }
  bool finished() const { return modifiers_.empty(); }

  bool take(std::string_view modifier) { return std::erase(modifiers_, modifier) != 0; }

  // The one of these that is there, or nothing.
  std::string_view take_any(std::initializer_list<std::string_view> modifiers) {
    for (const std::string_view modifier : modifiers) {
      if (take(modifier)) return modifier;
    }
    return {};
  }

  // Types come last.
  std::string_view take_type() {
    if (modifiers_.empty()) return {};
    const std::string_view type = modifiers_.back();
    modifiers_.pop_back();
    return type;
  }

 private:
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
};

// These call `choose` with a zero of the named type, or return null for a type of another kind.

template <class Choose>
Handler for_word(std::string_view type, Choose choose) {
  if (type == "u32" || type == "b32") return choose(std::uint32_t{});
  if (type == "u64" || type == "b64") return choose(std::uint64_t{});
  if (type == "s32") return choose(std::int32_t{});
  if (type == "s64") return choose(std::int64_t{});
  return nullptr;
}

template <class Choose>
Handler for_integer(std::string_view type, Choose choose) {
  if (type == "u16" || type == "b16") return choose(std::uint16_t{});
  if (type == "s16") return choose(std::int16_t{});
  return for_word(type, choose);
}

template <class Choose>
Handler for_integer_or_byte(std::string_view type, Choose choose) {
  if (type == "u8" || type == "b8") return choose(std::uint8_t{});
  if (type == "s8") return choose(std::int8_t{});
  return for_integer(type, choose);
}

template <class Choose>
Handler for_float(std::string_view type, Choose choose) {
  if (type == "f32") return choose(float{});
  if (type == "f64") return choose(double{});
  return nullptr;
}

inline bool is_float(std::string_view type) { return type == "f32" || type == "f64"; }

}  // namespace gpu_simulator
