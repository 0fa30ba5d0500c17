#pragma once

// Serialises the values that processes send to each other. A struct opts in by listing its members:
//   auto fields() { return std::tie(a, b); }

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/error.h"

namespace treering {

static_assert(std::endian::native == std::endian::little, "numbers are sent as they lie in memory");

using Bytes = std::vector<std::byte>;

namespace serial {

template <class T>
concept Plain = (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) || std::is_enum_v<T>;
template <class T>
concept Sequence = requires(T value) { value.resize(0); };
template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept Variant = requires(T value) { value.valueless_by_exception(); };

class Writer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T> || std::is_same_v<T, bool>) {
      put_bytes(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (Sequence<T>) {
      put<std::uint64_t>(value.size());
      if constexpr (Plain<typename T::value_type>) {
        put_bytes(std::as_bytes(std::span(value)));
      } else {
        for (const auto& item : value) put(item);
      }
    } else if constexpr (Optional<T>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (Variant<T>) {
      put(static_cast<std::uint8_t>(value.index()));
      std::visit([this](const auto& held) { this->put(held); }, value);
    } else if constexpr (!std::is_empty_v<T>) {
      // One `fields` serves both directions; nothing is written through it here.
      std::apply([this](const auto&... field) { (this->put(field), ...); },
                 const_cast<T&>(value).fields());
    }
  }

  Bytes take() { return std::move(out_); }

 private:
  // Inlined, it draws false warnings about bounds from GCC 12.
  [[gnu::noinline]] void put_bytes(std::span<const std::byte> bytes) {
    out_.insert(out_.end(), bytes.begin(), bytes.end());
  }

  Bytes out_;
};

class Reader {
 public:
  explicit Reader(std::span<const std::byte> in) : in_(in) {}

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = next<std::uint8_t>() != 0;
    } else if constexpr (Plain<T>) {
      get_bytes(std::as_writable_bytes(std::span(&value, 1)));
    } else if constexpr (Sequence<T>) {
      using Item = typename T::value_type;
      const auto size = next<std::uint64_t>();
      // Memory grows only with the bytes that are really there.
      if constexpr (Plain<Item>) {
        check(size <= in_.size() / sizeof(Item));
        value.resize(size);
        get_bytes(std::as_writable_bytes(std::span(value)));
      } else {
        for (std::uint64_t i = 0; i < size; ++i) value.push_back(next<Item>());
      }
    } else if constexpr (Optional<T>) {
      if (next<bool>()) get(value.emplace());
    } else if constexpr (Variant<T>) {
      get_alternative(value, next<std::uint8_t>());
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](auto&... field) { (this->get(field), ...); }, value.fields());
    }
  }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  void check_used_up() const { check(in_.empty()); }

 private:
  static void check(bool sound) {
    if (!sound) fail("received a damaged message; check that all hosts run the same treering");
  }

  void get_bytes(std::span<std::byte> out) {
    check(out.size() <= in_.size());
    std::copy_n(in_.begin(), out.size(), out.begin());
    in_ = in_.subspan(out.size());
  }

  template <std::size_t Index = 0, class T>
  void get_alternative(T& value, std::size_t index) {
    if constexpr (Index == std::variant_size_v<T>) {
      check(false);
    } else if (index == Index) {
      get(value.template emplace<Index>());
    } else {
      get_alternative<Index + 1>(value, index);
    }
  }

  std::span<const std::byte> in_;
};

}  // namespace serial

template <class T>
Bytes encode(const T& value) {
  serial::Writer writer;
  writer.put(value);
  return writer.take();
}

template <class T>
T decode(std::span<const std::byte> bytes) {
  serial::Reader reader(bytes);
  T value = reader.next<T>();
  reader.check_used_up();
  return value;
}

}  // namespace treering
