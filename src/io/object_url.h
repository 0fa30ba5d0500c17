#pragma once

// The URLs of objects, and the kinds of store that they lead to.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace treering {

struct StoreKind {
  std::string_view module;                // in src/arrow
  std::span<const char* const> settings;  // environment variables
  std::span<const char* const> secrets;   // likewise
  std::string_view credentials;           // where they come from, for messages

  // Those of its settings and secrets that are set.
  std::map<std::string, std::string> variables() const;

  // Replaces the values of its secrets, and signatures in URLs, in a message of its library.
  std::string without_secrets(std::string message) const;
};

struct ObjectUrl {
  // Returns nothing unless `path` starts with a store's scheme and "://". It refuses a URL that has
  // no bucket, or that holds a secret. A key is taken as it is written, with no percent-decoding.
  static std::optional<ObjectUrl> parse(const std::string& path);

  const StoreKind* store = nullptr;
  std::string root;  // such as "s3://bucket", as the user spelled it
  std::string bucket;
  std::string host;  // of an Azure account, if the URL names one
  std::string key;   // with no slash at either end
  bool ends_with_slash = false;

  std::string text() const { return key.empty() ? root : root + "/" + key; }
  ObjectUrl with_key(std::string other) const;
  ObjectUrl operator/(const std::string& name) const;
  bool is_in_bucket_of(const ObjectUrl& other) const;
};

// Refuses a URL of any scheme that has a password or a signature in it, without showing it.
void check_no_secret(const std::string& url);

}  // namespace treering
