#pragma once

// The interface of the modules that reach object stores through Apache Arrow's filesystems. There
// is one for each kind of store. Calls block, and any thread may make them.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

class StoreError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { kTransient, kDenied, kMissing, kOther };

  StoreError(Kind cause, const std::string& message) : std::runtime_error(message), kind(cause) {}

  Kind kind;
};

struct StoreEntry {
  enum class Kind : std::uint8_t { kNothing, kObject, kFolder };

  Kind kind = Kind::kNothing;
  std::string key;
  std::uint64_t size = 0;
  std::int64_t modified = 0;  // in seconds since 1970, by the store's clock
};

// The object does not change before `commit`. Destroying an upload before then discards it.
class StoreUpload {
 public:
  virtual ~StoreUpload() = default;

  virtual void write(std::string_view bytes) = 0;
  virtual void commit() = 0;
};

// A key has no slash at either end.
class StoreBucket {
 public:
  virtual ~StoreBucket() = default;

  virtual StoreEntry status(const std::string& key) = 0;

  // A value that changes with the content: the ETag or the like, a slash, and the size.
  virtual std::string tag(const std::string& key) = 0;

  // Passes on what lies in a folder, until `take_page` returns false. A store that cannot tell its
  // subfolders lists recursively in any case.
  using TakePage = std::function<bool(std::vector<StoreEntry>)>;
  virtual void list(const std::string& folder, bool recursive, const TakePage& take_page) = 0;

  // Returns the number of bytes that arrived. `size` is that of the whole object.
  virtual std::size_t read(const std::string& key, std::uint64_t size, std::uint64_t offset,
                           std::span<char> out) = 0;

  virtual std::unique_ptr<StoreUpload> upload(const std::string& key) = 0;

  // Fails if an upload would be turned down. It leaves the object as it is.
  virtual void try_upload(const std::string& key) = 0;

  virtual void remove(const std::string& key) = 0;
};

struct BucketAddress {
  std::string bucket;
  std::string host;                              // of an Azure account, if the URL names one
  std::map<std::string, std::string> variables;  // those of the store's that are set
  double timeout = 0;                            // seconds for one request and its retries

  // The first of these variables that is set, or else an empty string.
  std::string variable(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (variables.contains(name)) return variables.at(name);
    }
    return "";
  }

  bool operator==(const BucketAddress&) const = default;
};

class ArrowStore {
 public:
  virtual ~ArrowStore() = default;

  // It comes before the first `open`, and makes no request.
  virtual void start() = 0;

  virtual std::shared_ptr<StoreBucket> open(const BucketAddress& address) = 0;

  // Stops the store's library before the process exits. No call may be under way, or follow.
  virtual void shut_down() {}
};

}  // namespace treering
