#pragma once

// Reads, writes and lists the objects in a store.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrow_store.h"
#include "io/object_url.h"

namespace treering {

// An object as it was at one moment.
struct Object {
  ObjectUrl url;
  std::uint64_t size = 0;
  std::string version;
};

// Returns nothing if there is no such object, also if the key is that of a folder.
std::optional<Object> find_object(const ObjectUrl& url);

// What lies in a folder. It refuses more than a million entries.
std::vector<StoreEntry> list_folder(const ObjectUrl& folder, bool recursive);

// Gives versions to objects that were listed in the bucket of `url`.
std::vector<Object> with_versions(const ObjectUrl& url, std::span<const StoreEntry> entries);

// Fills `out`. It refuses an object that is gone, or no longer has its version.
void read_object(const Object& object, std::uint64_t offset, std::span<char> out);

std::string read_whole_object(const ObjectUrl& url, std::uint64_t max_bytes);

// An object that appears whole at `commit`, or not at all. It holds at most one part in memory.
class ObjectWriter {
 public:
  explicit ObjectWriter(ObjectUrl url);
  ObjectWriter(const ObjectWriter&) = delete;
  ObjectWriter& operator=(const ObjectWriter&) = delete;
  ~ObjectWriter();

  void write(std::string_view bytes);
  void commit();

 private:
  void send(bool is_last);

  ObjectUrl url_;
  std::string unsent_;
  std::shared_ptr<StoreUpload> upload_;  // begins when there is more than one call's worth
  bool is_broken_ = false;
};

// Refuses a URL to which no object could be written.
void check_object_writable(const ObjectUrl& url);

void remove_object(const ObjectUrl& url);

}  // namespace treering
