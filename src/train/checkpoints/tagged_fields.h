#pragma once

// A byte form that can grow. A group is a series of fields, each a uint16 tag, a uint64 length and
// that many bytes. A reader asks for the tags that it knows, and so skips all others.
//
// A schema is a function of the fields and an object. It names each field once, and serves both the
// TaggedWriter and the TaggedReader.

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/serial.h"

namespace treering {

// `Stored` is the type of the field's numbers in the bytes, whichever type they have in memory.
template <class Stored>
struct Tag {
  std::uint16_t number;
};

template <class Number>
void put_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

// Removes the number from the front of `bytes`.
template <class Number>
Number take_number(std::string_view& bytes) {
  Number number{};
  if (bytes.size() < sizeof(number)) refuse("a field is cut short");
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  bytes.remove_prefix(sizeof(number));
  return number;
}

class TaggedWriter {
 public:
  template <class Stored>
  void number(Tag<Stored> tag, const auto& value) {
    numbers(tag, std::span(&value, 1));
  }

  // One field with a number for each item, such as one member of each struct in a vector.
  template <class Stored, class Member = std::identity>
  void numbers(Tag<Stored> tag, const auto& items, Member member = {}) {
    begin(tag.number, items.size() * sizeof(Stored));
    for (const auto& item : items)
      put_number(bytes_, static_cast<Stored>(std::invoke(member, item)));
  }

  void group(std::uint16_t tag, const auto& object, auto schema) {
    TaggedWriter inner;
    schema(inner, object);
    begin(tag, inner.bytes_.size());
    bytes_ += inner.bytes_;
  }

  // One field for each item, all with the same tag.
  void groups(std::uint16_t tag, const auto& items, auto schema) {
    for (const auto& item : items) group(tag, item, schema);
  }

  std::string take() { return std::move(bytes_); }

 private:
  void begin(std::uint16_t tag, std::uint64_t length) {
    put_number(bytes_, tag);
    put_number(bytes_, length);
  }

  std::string bytes_;
};

// Refuses bytes that do not follow the schema, with only the cause as the message.
class TaggedReader {
 public:
  explicit TaggedReader(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto tag = take_number<std::uint16_t>(bytes);
      const auto length = take_number<std::uint64_t>(bytes);
      if (length > bytes.size()) refuse("a field is cut short");
      fields_[tag].push_back(bytes.substr(0, length));
      bytes.remove_prefix(length);
    }
  }

  template <class Stored, class Value>
  void number(Tag<Stored> tag, Value& value) {
    std::vector<Value> one(1);
    numbers(tag, one);
    value = one[0];
  }

  // The first field that is read into `items` decides how many there are.
  template <class Stored, class Member = std::identity>
  void numbers(Tag<Stored> tag, auto& items, Member member = {}) {
    std::string_view bytes = only(tag.number);
    if (items.empty()) items.resize(bytes.size() / sizeof(Stored));
    if (bytes.size() != items.size() * sizeof(Stored))
      refuse("field {} has the wrong length", tag.number);
    for (auto& item : items) {
      auto& value = std::invoke(member, item);
      value = static_cast<std::remove_reference_t<decltype(value)>>(take_number<Stored>(bytes));
    }
  }

  void group(std::uint16_t tag, auto& object, auto schema) {
    TaggedReader inner(only(tag));
    schema(inner, object);
  }

  void groups(std::uint16_t tag, auto& items, auto schema) {
    for (const std::string_view bytes : fields_[tag]) {
      TaggedReader inner(bytes);
      schema(inner, items.emplace_back());
    }
  }

 private:
  std::string_view only(std::uint16_t tag) {
    if (fields_[tag].size() != 1) refuse("field {} is missing or repeated", tag);
    return fields_[tag][0];
  }

  std::map<std::uint16_t, std::vector<std::string_view>> fields_;
};

}  // namespace treering
