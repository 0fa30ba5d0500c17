#include "io/objects.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/threads.h"
#include "io/file.h"
#include "io/store_calls.h"

namespace treering {
namespace {

constexpr std::size_t kMostEntries = 1'000'000;
// Each call has the same time limit, so none may move much more than others.
constexpr std::size_t kBytesPerRead = 16U << 20;
constexpr std::size_t kBytesPerWrite = 4U << 20;
constexpr std::size_t kTagsAtOnce = 8;

// A listing has times and no tags, and times are only exact to a second or so. But any later write
// is later than the newest entry. So a time is version enough for all but the newest objects, and
// only those cost a request for their tag. A version is a mark and then the tag or the time.
constexpr std::int64_t kSecondsOfDoubt = 1;
constexpr char kTagMark = '#';
constexpr char kTimeMark = '@';

bool has_version(StoreBucket& bucket, const Object& object) {
  const std::string_view value = std::string_view(object.version).substr(1);
  try {
    if (object.version.starts_with(kTagMark)) return bucket.tag(object.url.key) == value;
  } catch (const StoreError& error) {
    if (error.kind != StoreError::Kind::kMissing) throw;
    return false;
  }
  const StoreEntry now = bucket.status(object.url.key);
  return now.kind == StoreEntry::Kind::kObject && now.size == object.size &&
         std::abs(now.modified - parse_as<std::int64_t>(value).value_or(0)) <= kSecondsOfDoubt;
}

// Arrow cannot make a read depend on a version, so the version is checked after the read. Returns
// nothing if it has changed.
std::optional<std::string> read_checked(StoreBucket& bucket, const Object& object,
                                        std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  try {
    if (bucket.read(object.url.key, object.size, offset, bytes) != count)
      throw StoreError(StoreError::Kind::kTransient, "the answer was cut short");
  } catch (const StoreError&) {
    if (has_version(bucket, object)) throw;
    return std::nullopt;
  }
  return has_version(bucket, object) ? std::optional(std::move(bytes)) : std::nullopt;
}

StoreEntry status_of(const ObjectUrl& url) {
  return ask_store("open", url,
                   [url](const StoreCall& call) { return call.bucket.status(url.key); });
}

[[noreturn]] void refuse_folder(const ObjectUrl& url) {
  refuse("cannot write {}: give the name of an object, not of a folder", url.text());
}

}  // namespace

std::optional<Object> find_object(const ObjectUrl& url) {
  if (url.key.empty() || url.ends_with_slash) return std::nullopt;
  const StoreEntry entry = status_of(url);
  if (entry.kind != StoreEntry::Kind::kObject) return std::nullopt;
  return with_versions(url, {&entry, 1}).at(0);
}

std::vector<StoreEntry> list_folder(const ObjectUrl& folder, bool recursive) {
  std::vector<StoreEntry> found = ask_store("list", folder, [=](const StoreCall& call) {
    std::vector<StoreEntry> entries;
    call.bucket.list(folder.key, recursive, [&](std::vector<StoreEntry> page) {
      std::ranges::move(page, std::back_inserter(entries));
      return call.renew() && entries.size() <= kMostEntries;
    });
    return entries;
  });
  if (found.size() <= kMostEntries) return found;
  refuse("{} holds more than {}\n  next: name a folder further down, or merge small objects",
         folder.text(), count_of(kMostEntries, "object"));
}

std::vector<Object> with_versions(const ObjectUrl& url, std::span<const StoreEntry> entries) {
  std::int64_t newest = 0;
  for (const StoreEntry& entry : entries) newest = std::max(newest, entry.modified);
  std::vector<Object> objects;
  std::vector<std::size_t> recent;
  for (const StoreEntry& entry : entries) {
    if (entry.modified >= newest - 2 * kSecondsOfDoubt) recent.push_back(objects.size());
    objects.push_back(
        {url.with_key(entry.key), entry.size, kTimeMark + std::to_string(entry.modified)});
  }
  ThreadPool(kTagsAtOnce).run(recent.size(), [&](std::size_t i, std::size_t /*thread*/) {
    Object& object = objects[recent[i]];

    const auto ask = [key = object.url.key](const StoreCall& call) { return call.bucket.tag(key); };
    object.version = kTagMark + ask_store("read", object.url, ask);
    if (!object.version.ends_with(fmt::format("/{}", object.size)))
      refuse("{} changed while it was opened{}", object.url.text(), kLeaveUnchanged);
  });
  return objects;
}

void read_object(const Object& object, std::uint64_t offset, std::span<char> out) {
  for (std::size_t done = 0; done < out.size(); done += kBytesPerRead) {
    const std::size_t count = std::min(kBytesPerRead, out.size() - done);
    const std::optional<std::string> bytes =
        ask_store("read", object.url, [=](const StoreCall& call) {
          return read_checked(call.bucket, object, offset + done, count);
        });
    if (!bytes)
      refuse("{} has changed or gone since it was opened{}", object.url.text(), kLeaveUnchanged);
    std::ranges::copy(*bytes, out.subspan(done).begin());
  }
}

std::string read_whole_object(const ObjectUrl& url, std::uint64_t max_bytes) {
  const std::optional<Object> object = find_object(url);
  if (!object) refuse("cannot open {}: no object has that name", url.text());
  if (object->size > max_bytes)
    refuse("{} has more than {}", url.text(), count_of(max_bytes, "byte"));
  std::string bytes(object->size, '\0');
  read_object(*object, 0, bytes);
  return bytes;
}

ObjectWriter::ObjectWriter(ObjectUrl url) : url_(std::move(url)) {
  if (url_.key.empty() || url_.ends_with_slash) refuse_folder(url_);
}

ObjectWriter::~ObjectWriter() {
  if (upload_) release_in_store(std::move(upload_));
}

void ObjectWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (unsent_.size() == kBytesPerWrite) send(false);
    const std::string_view taken = bytes.substr(0, kBytesPerWrite - unsent_.size());
    unsent_ += taken;
    bytes.remove_prefix(taken.size());
  }
}

void ObjectWriter::commit() { send(true); }

// A small object is one call, which can be repeated from the top. A longer upload has only the
// retries of the store's library.
void ObjectWriter::send(bool is_last) {
  if (std::exchange(is_broken_, true)) fail("cannot write {}: a part of it is lost", url_.text());
  const auto bytes = std::make_shared<const std::string>(std::exchange(unsent_, {}));
  const auto send_to = [bytes, is_last](StoreUpload& upload, const StoreCall& call) {
    upload.write(*bytes);
    if (is_last && call.renew()) upload.commit();
  };
  if (upload_) {
    call_store("write", url_, Retry::kNo,
               [=, upload = upload_](const StoreCall& call) { send_to(*upload, call); });
  } else {
    upload_ = ask_store("write", url_, [=, key = url_.key](const StoreCall& call) {
      std::shared_ptr<StoreUpload> upload = call.bucket.upload(key);
      send_to(*upload, call);
      return is_last ? nullptr : upload;
    });
  }
  is_broken_ = false;
}

void check_object_writable(const ObjectUrl& url) {
  if (url.key.empty() || url.ends_with_slash) refuse_folder(url);
  const auto is_folder = [key = url.key](const StoreCall& call) {
    call.bucket.try_upload(key);
    try {
      return call.bucket.status(key).kind == StoreEntry::Kind::kFolder;
    } catch (const StoreError& error) {
      if (error.kind != StoreError::Kind::kDenied) throw;
      return false;  // the credentials may allow only writing
    }
  };
  // Callers tell a place that cannot be written by the type of the error, as with a full disk.
  try {
    if (ask_store("write", url, is_folder)) refuse_folder(url);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

void remove_object(const ObjectUrl& url) {
  call_store("remove", url, Retry::kYes,
             [key = url.key](const StoreCall& call) { call.bucket.remove(key); });
}

}  // namespace treering
