#pragma once

// A StoreBucket on one of Arrow's filesystems. Each store's module adds what is special to it.

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/logging.h>

#include <algorithm>
#include <random>

#include "io/arrow_store.h"

namespace treering {

// Arrow gives nearly all failures of a store one status code, so only the text tells them apart.
inline StoreError::Kind kind_of_failure(const std::string& message) {
  const auto has = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(
        words, [&](const char* word) { return message.find(word) != std::string::npos; });
  };
  if (has({"Error ACCESS_DENIED", "Error SIGNATURE_DOES_NOT_MATCH", "Error INVALID_ACCESS_KEY_ID",
           "HTTP status 403", "token has expired", "Status(PERMISSION_DENIED",
           "Status(UNAUTHENTICATED", "] 401", "] 403", "Failed to get token"}))
    return StoreError::Kind::kDenied;
  if (has({"Path does not exist", "Error NO_SUCH_KEY", "Error NO_SUCH_BUCKET",
           "Error RESOURCE_NOT_FOUND", "Status(NOT_FOUND", "] 404"}))
    return StoreError::Kind::kMissing;
  if (has({"Error NETWORK_CONNECTION", "Error SLOW_DOWN", "Error THROTTLING",
           "Error INTERNAL_FAILURE", "Error SERVICE_UNAVAILABLE", "Error REQUEST_TIMEOUT",
           "HTTP status 5", "HTTP status 429", "Status(UNAVAILABLE", "Status(DEADLINE_EXCEEDED",
           "Status(RESOURCE_EXHAUSTED", "Status(INTERNAL", "] 50", "] 429",
           "Fail to get a new connection", "Error while sending request", "Connection was closed",
           "Error while polling"}))
    return StoreError::Kind::kTransient;
  return StoreError::Kind::kOther;
}

// Returns the value of a call of Arrow's. Azure's library also throws exceptions of its own.
template <class Call>
auto from_store(Call call) {
  std::string message;
  try {
    auto result = call();
    if constexpr (std::is_same_v<decltype(result), arrow::Status>) {
      if (result.ok()) return;
      message = result.message();
    } else {
      if (result.ok()) return std::move(result).ValueUnsafe();
      message = result.status().message();
    }
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    message = error.what();
  }
  throw StoreError(kind_of_failure(message), message);
}

// Arrow's own log lines would bypass the removal of secrets. Failures are reported in any case.
inline void silence_arrow() {
  arrow::util::ArrowLog::StartArrowLog("", arrow::util::ArrowLogLevel::ARROW_FATAL);
}

class FilesystemBucket : public StoreBucket {
 public:
  FilesystemBucket(std::shared_ptr<arrow::fs::FileSystem> files, std::string bucket)
      : files_(std::move(files)), bucket_(std::move(bucket)) {}

  StoreEntry status(const std::string& key) override {
    return entry_of(from_store([&] { return files_->GetFileInfo(path_of(key)); }));
  }

  std::string tag(const std::string& key) override {
    const auto file = from_store([&] { return files_->OpenInputFile(path_of(key)); });
    const auto metadata = from_store([&] { return file->ReadMetadata(); });
    std::string tag;
    for (const char* name : {"ETag", "generation", "Last-Modified"}) {
      if (tag.empty() && metadata) tag = metadata->Get(name).ValueOr("");
    }
    return tag + "/" + std::to_string(from_store([&] { return file->GetSize(); }));
  }

  void list(const std::string& folder, bool recursive, const TakePage& take_page) override {
    take_page(
        entries_of(from_store([&] { return files_->GetFileInfo(selector(folder, recursive)); })));
  }

  std::size_t read(const std::string& key, std::uint64_t size, std::uint64_t offset,
                   std::span<char> out) override {
    arrow::fs::FileInfo info(path_of(key), arrow::fs::FileType::File);
    info.set_size(static_cast<std::int64_t>(size));
    const auto file = from_store([&] { return files_->OpenInputFile(info); });
    return static_cast<std::size_t>(from_store([&] {
      return file->ReadAt(static_cast<std::int64_t>(offset), static_cast<std::int64_t>(out.size()),
                          out.data());
    }));
  }

  // Arrow's streams for Azure empty the object when they open, and those for Google Cloud Storage
  // cannot be aborted. So the bytes go to a hidden object, which the store then copies.
  std::unique_ptr<StoreUpload> upload(const std::string& key) override {
    return std::make_unique<StagedUpload>(files_, path_of(key));
  }

  void try_upload(const std::string& key) override { StagedUpload(files_, path_of(key)).close(); }

  void remove(const std::string& key) override {
    from_store([&] { return files_->DeleteFile(path_of(key)); });
  }

 protected:
  const std::shared_ptr<arrow::fs::FileSystem>& files() const { return files_; }

  std::string path_of(const std::string& key) const {
    return key.empty() ? bucket_ : bucket_ + "/" + key;
  }

  arrow::fs::FileSelector selector(const std::string& folder, bool recursive) const {
    arrow::fs::FileSelector select;
    select.base_dir = path_of(folder);
    select.allow_not_found = true;
    select.recursive = recursive;
    return select;
  }

  std::vector<StoreEntry> entries_of(const arrow::fs::FileInfoVector& infos) const {
    std::vector<StoreEntry> entries;
    entries.reserve(infos.size());
    for (const arrow::fs::FileInfo& info : infos) entries.push_back(entry_of(info));
    return entries;
  }

 private:
  class StagedUpload final : public StoreUpload {
   public:
    StagedUpload(std::shared_ptr<arrow::fs::FileSystem> files, const std::string& path)
        : files_(std::move(files)),
          path_(path),
          staged_(path.substr(0, path.rfind('/')) + "/.treering-" +
                  std::to_string(std::random_device{}()) + ".tmp"),
          stream_(from_store([&] { return files_->OpenOutputStream(staged_); })) {}
    StagedUpload(const StagedUpload&) = delete;
    StagedUpload& operator=(const StagedUpload&) = delete;

    ~StagedUpload() override {
      try {
        static_cast<void>(stream_->Abort());
        static_cast<void>(files_->DeleteFile(staged_));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a hidden object is left.
      }
    }

    void write(std::string_view bytes) override {
      from_store([&] { return stream_->Write(bytes); });
    }

    void close() {
      from_store([&] { return stream_->Close(); });
    }

    void commit() override {
      close();
      from_store([&] { return files_->CopyFile(staged_, path_); });
    }

   private:
    std::shared_ptr<arrow::fs::FileSystem> files_;
    std::string path_;
    std::string staged_;
    std::shared_ptr<arrow::io::OutputStream> stream_;
  };

  StoreEntry entry_of(const arrow::fs::FileInfo& info) const {
    const std::string key = info.path().substr(std::min(bucket_.size() + 1, info.path().size()));
    if (!info.IsFile())
      return {info.IsDirectory() ? StoreEntry::Kind::kFolder : StoreEntry::Kind::kNothing, key};
    return {StoreEntry::Kind::kObject, key, static_cast<std::uint64_t>(info.size()),
            std::chrono::floor<std::chrono::seconds>(info.mtime().time_since_epoch()).count()};
  }

  std::shared_ptr<arrow::fs::FileSystem> files_;
  std::string bucket_;
};

}  // namespace treering
