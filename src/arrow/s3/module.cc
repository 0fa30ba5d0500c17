#include <arrow/filesystem/s3fs.h>
#include <arrow/util/thread_pool.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "arrow/filesystem_bucket.h"

namespace treering {
namespace {

namespace fs = arrow::fs;
using Clock = std::chrono::steady_clock;

// Repeats a request for a limited time, with pauses that grow and are partly random. The parts of
// a long upload have no other retries.
class RetryForAWhile final : public fs::S3RetryStrategy {
 public:
  explicit RetryForAWhile(double seconds) : limit_(seconds) {}

  bool ShouldRetry(const AWSErrorDetail& error, std::int64_t retries) override {
    thread_local Clock::time_point first_failure;  // a request stays on one thread
    if (retries == 0) first_failure = Clock::now();
    return error.should_retry && Clock::now() - first_failure + longest_pause(retries) < limit_;
  }

  std::int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                             std::int64_t retries) override {
    std::random_device random;
    const std::int64_t longest = longest_pause(retries).count();
    return std::uniform_int_distribution(longest / 2, longest)(random);
  }

 private:
  static std::chrono::milliseconds longest_pause(std::int64_t retries) {
    return std::chrono::milliseconds(50 << std::min<std::int64_t>(retries, 6));
  }

  std::chrono::duration<double> limit_;
};

// Arrow's stream completes the upload when it is destroyed, unless it was aborted first.
class Upload final : public StoreUpload {
 public:
  Upload(fs::FileSystem& files, const std::string& path)
      : stream_(from_store([&] { return files.OpenOutputStream(path); })) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;

  // If the store does not take the abort, the stream must never be destroyed.
  ~Upload() override {
    if (!stream_->Abort().ok()) new (std::nothrow) auto(std::move(stream_));
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

  void write(std::string_view bytes) override {
    from_store([&] { return stream_->Write(bytes); });
  }

  void commit() override {
    from_store([&] { return stream_->Close(); });
  }

 private:
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

std::shared_ptr<fs::FileSystem> connect(const fs::S3Options& options,
                                        const arrow::io::IOContext& context = {}) {
  return from_store([&] { return fs::S3FileSystem::Make(options, context); });
}

class S3Bucket final : public FilesystemBucket {
 public:
  S3Bucket(const fs::S3Options& options, const std::string& bucket)
      : FilesystemBucket(connect(options), bucket), options_(options) {}

  // Arrow goes on to the last page whether or not it is read. Only ending its thread stops it.
  void list(const std::string& folder, bool recursive, const TakePage& take_page) override {
    const auto thread = from_store([] { return arrow::internal::ThreadPool::Make(1); });
    const auto own_files = connect(options_, arrow::io::IOContext(thread.get()));
    const auto next_page = own_files->GetFileInfoGenerator(selector(folder, recursive));
    const auto stop = [](auto* pool) { static_cast<void>(pool->Shutdown(true)); };
    const std::unique_ptr<arrow::internal::ThreadPool, decltype(stop)> running(thread.get());
    while (true) {
      const fs::FileInfoVector page = from_store([&] { return next_page().result(); });
      if (page.empty() || !take_page(entries_of(page))) return;
    }
  }

  // The text of an error arrives in the same buffer as the bytes would. If it did not fit, the
  // error would pass for a broken connection.
  std::size_t read(const std::string& key, std::uint64_t size, std::uint64_t offset,
                   std::span<char> out) override {
    std::array<char, 2048> longer{};
    if (out.size() >= longer.size()) return FilesystemBucket::read(key, size, offset, out);
    const std::size_t count = FilesystemBucket::read(key, offset + longer.size(), offset, longer);
    std::copy_n(longer.begin(), out.size(), out.begin());
    return std::min(count, out.size());
  }

  std::unique_ptr<StoreUpload> upload(const std::string& key) override {
    return std::make_unique<Upload>(*files(), path_of(key));
  }

  // It begins a multipart upload, and aborts it.
  void try_upload(const std::string& key) override {
    fs::S3Options options = options_;
    options.allow_delayed_open = false;
    const Upload trial(*connect(options), path_of(key));
  }

 private:
  fs::S3Options options_;
};

// Returns each value by a name such as "profile lab/region". An indented line belongs to the
// setting above it that has no value, as in "services lab/s3/endpoint_url".
std::map<std::string, std::string> read_config(const std::string& path) {
  std::map<std::string, std::string> settings;
  std::ifstream file(path);
  std::string section;
  std::string parent;
  for (std::string line; std::getline(file, line);) {
    const bool is_heading = line.starts_with('[');
    if (const std::size_t mark = line.find(is_heading ? ']' : '='); mark != std::string::npos)
      line[mark] = ' ';
    std::string first;
    std::string second;
    std::istringstream(line.substr(is_heading ? 1 : 0)) >> first >> second;
    if (first.empty() || first.starts_with('#') || first.starts_with(';')) continue;
    if (is_heading || !(line.starts_with(' ') || line.starts_with('\t'))) parent.clear();
    if (is_heading) {
      section = first == "default" ? "profile default" : first.append(" ").append(second);
    } else if (second.empty()) {
      parent = first + '/';
    } else {
      settings[std::string(section).append("/").append(parent).append(first)] = second;
    }
  }
  return settings;
}

// Arrow passes over the profile's endpoint, and would send the requests to Amazon instead.
std::string endpoint_in_profile(const BucketAddress& address) {
  std::string path = address.variable({"AWS_CONFIG_FILE"});
  if (const char* const home = std::getenv("HOME"); path.empty() && home != nullptr)
    path = std::string(home) + "/.aws/config";
  const std::string profile = address.variable({"AWS_PROFILE"});
  const std::map<std::string, std::string> settings = read_config(path);
  const auto setting = [&](const std::string& name) {
    const auto found = settings.find(name);
    return found == settings.end() ? "" : found->second;
  };
  const std::string section = "profile " + (profile.empty() ? "default" : profile);
  const std::string own =
      setting("services " + setting(section + "/services") + "/s3/endpoint_url");
  return own.empty() ? setting(section + "/endpoint_url") : own;
}

// The library looks for certificates where the system that built it had them.
std::string certificate_file() {
  for (const char* name : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* const given = std::getenv(name); given != nullptr && *given != '\0')
      return given;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return "";
}

class S3 final : public ArrowStore {
 public:
  void start() override {
    silence_arrow();
    fs::FileSystemGlobalOptions global;
    global.tls_ca_file_path = certificate_file();
    from_store([&] { return fs::Initialize(global); });
    from_store(fs::EnsureS3Initialized);
  }

  std::shared_ptr<StoreBucket> open(const BucketAddress& address) override {
    fs::S3Options options = fs::S3Options::Defaults();
    options.tls_ca_file_path = certificate_file();
    options.endpoint_override = address.variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    if (options.endpoint_override.empty()) options.endpoint_override = endpoint_in_profile(address);
    options.region = address.variable({"AWS_REGION", "AWS_DEFAULT_REGION"});
    if (options.region.empty() && options.endpoint_override.empty())
      options.region = fs::ResolveS3BucketRegion(address.bucket).ValueOr("");
    // A request that stalls for a quarter of the time is given up, so that others can follow it.
    options.connect_timeout = options.request_timeout = std::max(address.timeout / 4, 1.0);
    options.retry_strategy = std::make_shared<RetryForAWhile>(address.timeout * 3 / 4);
    options.background_writes = false;  // which would queue parts without a limit
    options.allow_delayed_open = true;  // so that a small object takes one request
    return std::make_shared<S3Bucket>(options, address.bucket);
  }

  void shut_down() override { static_cast<void>(fs::FinalizeS3()); }
};

}  // namespace
}  // namespace treering

extern "C" void* treering_arrow_module() {
  static treering::ArrowStore* const store = new treering::S3;
  return store;
}
