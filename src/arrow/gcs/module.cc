#include <arrow/filesystem/gcsfs.h>

#include "arrow/filesystem_bucket.h"

namespace treering {
namespace {

class GcsBucket final : public FilesystemBucket {
 public:
  using FilesystemBucket::FilesystemBucket;

  // Arrow shows only those subfolders that have a marker object.
  void list(const std::string& folder, bool /*recursive*/, const TakePage& take_page) override {
    FilesystemBucket::list(folder, true, [&](std::vector<StoreEntry> page) {
      std::erase_if(page,
                    [](const auto& entry) { return entry.kind != StoreEntry::Kind::kObject; });
      return take_page(std::move(page));
    });
  }
};

class Gcs final : public ArrowStore {
 public:
  void start() override { silence_arrow(); }

  std::shared_ptr<StoreBucket> open(const BucketAddress& address) override {
    const std::string emulator = address.variable({"STORAGE_EMULATOR_HOST"});
    arrow::fs::GcsOptions options =
        emulator.empty() ? arrow::fs::GcsOptions::Defaults() : arrow::fs::GcsOptions::Anonymous();
    if (!emulator.empty()) {
      const std::size_t colon = emulator.find("://");
      options.scheme = colon == std::string::npos ? "http" : emulator.substr(0, colon);
      options.endpoint_override = emulator.substr(colon == std::string::npos ? 0 : colon + 3);
    }
    options.retry_limit_seconds = std::min(address.timeout / 2, kLongestRetrySeconds);
    return std::make_shared<GcsBucket>(
        from_store([&] { return arrow::fs::GcsFileSystem::Make(options); }), address.bucket);
  }

 private:
  static constexpr double kLongestRetrySeconds = 1e6;  // Arrow counts milliseconds in an int
};

}  // namespace
}  // namespace treering

extern "C" void* treering_arrow_module() {
  static treering::ArrowStore* const store = new treering::Gcs;
  return store;
}
