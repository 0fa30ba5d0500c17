#include "model/ubjson.h"

#include <bit>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr char kAnyType = 0;  // each element carries its own type marker

class UbjsonReader {
 public:
  explicit UbjsonReader(std::string_view bytes) : rest_(bytes) {}

  Json document() {
    Json json = value(marker(), 0);
    if (!rest_.empty()) refuse("its UBJSON goes on after its end");
    return json;
  }

 private:
  Json value(char type, std::size_t depth) {
    switch (type) {
      case '{': return container(Json::object(), '}', depth + 1);
      case '[': return container(Json::array(), ']', depth + 1);
      case 'Z': return nullptr;
      case 'T': return true;
      case 'F': return false;
      case 'S': return text();
      case 'd': return std::bit_cast<float>(static_cast<std::uint32_t>(big_endian(4)));
      case 'D': return static_cast<float>(std::bit_cast<double>(big_endian(8)));
      default: return integer(type);
    }
  }

  Json container(Json json, char closer, std::size_t depth) {
    if (depth > kMaxNesting) refuse("it nests more than {} deep", kMaxNesting);
    const char type = skip('$') ? marker() : kAnyType;
    if (type == 'Z' || type == 'T' || type == 'F') refuse("its UBJSON has a list without contents");
    const bool counted = skip('#');
    const std::size_t count = counted ? length() : 0;
    for (std::size_t i = 0; counted ? i < count : !skip(closer); ++i) {
      Json& element = json.is_object() ? json[text()] : json.emplace_back();
      element = value(type == kAnyType ? marker() : type, depth);
    }
    return json;
  }

  std::int64_t integer(char type) {
    switch (type) {
      case 'C':
      case 'i': return static_cast<std::int8_t>(big_endian(1));
      case 'U': return static_cast<std::uint8_t>(big_endian(1));
      case 'I': return static_cast<std::int16_t>(big_endian(2));
      case 'l': return static_cast<std::int32_t>(big_endian(4));
      case 'L': return static_cast<std::int64_t>(big_endian(8));
      default: refuse("its UBJSON has the unknown marker {}", quote({&type, 1}));
    }
  }

  std::size_t length() {
    const auto count = static_cast<std::size_t>(integer(marker()));
    need(count);
    return count;
  }

  std::string text() {
    const std::string_view bytes = take(length());
    if (!is_utf8(bytes)) refuse("its text {} is not UTF-8", quote(bytes));
    return std::string(bytes);
  }

  std::uint64_t big_endian(std::size_t size) {
    std::uint64_t bits = 0;
    for (const char byte : take(size)) bits = bits << 8U | static_cast<std::uint8_t>(byte);
    return bits;
  }

  char marker() { return take(1)[0]; }

  bool skip(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take(std::size_t size) {
    need(size);
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  void need(std::size_t size) const {
    if (size > rest_.size()) refuse("its UBJSON is cut short");
  }

  std::string_view rest_;
};

// Returns the type marker that XGBoost requires for the elements of `object[key]`.
char element_type(const Json& object, std::string_view key) {
  static const std::map<std::string_view, char> types = {{"base_weights", 'd'},
                                                         {"loss_changes", 'd'},
                                                         {"split_conditions", 'd'},
                                                         {"sum_hessian", 'd'},
                                                         {"default_left", 'U'},
                                                         {"split_type", 'U'},
                                                         {"categories", 'l'},
                                                         {"categories_nodes", 'l'},
                                                         {"left_children", 'l'},
                                                         {"right_children", 'l'},
                                                         {"parents", 'l'},
                                                         {"split_indices", 'l'},
                                                         {"offsets", 'l'},
                                                         {"feature_segments", 'l'},
                                                         {"sorted_idx", 'l'},
                                                         {"categories_sizes", 'L'},
                                                         {"categories_segments", 'L'}};
  if (key == "values") return object.contains("offsets") ? 'i' : 'L';
  const auto found = types.find(key);
  return found == types.end() ? kAnyType : found->second;
}

class UbjsonWriter {
 public:
  explicit UbjsonWriter(std::string& out) : out_(out) {}

  void value(const Json& json, char elements = kAnyType) {
    if (json.is_object()) {
      out_ += '{';
      for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
        text(key);
        value(member, element_type(json, key));
      }
      out_ += '}';
    } else if (json.is_array()) {
      list(json, elements);
    } else if (json.is_string()) {
      out_ += 'S';
      text(json.get_ref<const std::string&>());
    } else {
      const char type = json.is_number_float() ? 'd' : 'L';
      out_ += type;
      number(json, type);
    }
  }

 private:
  void list(const Json& json, char type) {
    out_ += '[';
    if (type != kAnyType) out_ += {'$', type};
    out_ += '#';
    length(json.size());
    for (const Json& element : json) {
      if (type == kAnyType) {
        value(element);
      } else {
        number(element, type);
      }
    }
  }

  void number(const Json& json, char type) {
    switch (type) {
      case 'd': return big_endian(std::bit_cast<std::uint32_t>(json.get<float>()), 4);
      case 'l': return big_endian(json.get<std::uint64_t>(), 4);
      case 'L': return big_endian(json.get<std::uint64_t>(), 8);
      default: return big_endian(json.get<std::uint64_t>(), 1);
    }
  }

  void text(const std::string& bytes) {
    length(bytes.size());
    out_ += bytes;
  }

  void length(std::size_t count) {
    out_ += 'L';
    big_endian(count, 8);
  }

  void big_endian(std::uint64_t bits, std::size_t size) {
    for (std::size_t i = size; i-- > 0;) out_ += static_cast<char>(bits >> (8 * i));
  }

  std::string& out_;
};

}  // namespace

bool is_ubjson(std::string_view bytes) {
  return bytes.starts_with('{') && bytes.substr(1, 1).find_first_of("iUIlL$#") == 0;
}

Json read_ubjson(std::string_view bytes) { return UbjsonReader(bytes).document(); }

std::string write_ubjson(const Json& document) {
  std::string out;
  UbjsonWriter(out).value(document);
  return out;
}

}  // namespace treering
