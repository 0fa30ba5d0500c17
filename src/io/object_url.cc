#include "io/object_url.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::array kS3Settings = {"AWS_ENDPOINT_URL",
                                    "AWS_ENDPOINT_URL_S3",
                                    "AWS_REGION",
                                    "AWS_DEFAULT_REGION",
                                    "AWS_PROFILE",
                                    "AWS_CONFIG_FILE",
                                    "AWS_SHARED_CREDENTIALS_FILE",
                                    "AWS_CA_BUNDLE",
                                    "AWS_EC2_METADATA_DISABLED",
                                    "AWS_ACCESS_KEY_ID"};
constexpr std::array kS3Secrets = {"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"};
constexpr StoreKind kS3{"s3", kS3Settings, kS3Secrets,
                        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"};

constexpr std::array kGcsSettings = {"GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST"};
constexpr StoreKind kGcs{
    "gcs", kGcsSettings, {}, "GOOGLE_APPLICATION_CREDENTIALS, or gcloud's default login"};

constexpr std::array kAzureSettings = {"AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT",
                                       "AZURE_TENANT_ID", "AZURE_CLIENT_ID"};
constexpr std::array kAzureSecrets = {"AZURE_STORAGE_CONNECTION_STRING",
                                      "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY",
                                      "AZURE_STORAGE_SAS_TOKEN", "AZURE_CLIENT_SECRET"};
constexpr StoreKind kAzure{
    "azure", kAzureSettings, kAzureSecrets,
    "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING"};

const StoreKind* store_for(const std::string& scheme) {
  if (scheme == "s3" || scheme == "s3a") return &kS3;
  if (scheme == "gs" || scheme == "gcs") return &kGcs;
  if (scheme == "abfs" || scheme == "abfss" || scheme == "az") return &kAzure;
  return nullptr;
}

// A question mark may also be a wildcard, or come before the options of a Python path.
bool has_secret_in_query(const std::string& url) {
  constexpr std::array kMarks = {"signature", "secret", "token", "password", "key", "credential"};
  const std::size_t mark = url.find('?');
  if (mark == std::string::npos) return false;
  std::string query = lower_case(url.substr(mark + 1));
  std::ranges::replace(query, '?', '&');
  return std::ranges::any_of(split(query, '&'), [&](const std::string& setting) {
    const std::string name = setting.substr(0, setting.find('='));
    if (name == setting || name.find('/') != std::string::npos) return false;
    return name == "sig" || std::ranges::any_of(kMarks, [&](const char* word) {
             return name.find(word) != std::string::npos;
           });
  });
}

// A password may have slashes in it, so the @ after it need not come before the first of them.
bool has_password(const std::string& url) {
  const std::size_t start = url.find_first_not_of('/', url.find(":/") + 1);
  const std::size_t colon = url.find(':', start);
  return colon < url.find('/', start) && url.find('@', colon) != std::string::npos;
}

}  // namespace

std::map<std::string, std::string> StoreKind::variables() const {
  std::map<std::string, std::string> found;
  for (const auto names : {settings, secrets}) {
    for (const char* name : names) {
      if (const auto value = environment_variable(name)) found[name] = *value;
    }
  }
  return found;
}

std::string StoreKind::without_secrets(std::string message) const {
  constexpr std::string_view kHidden = "(hidden)";
  for (const char* name : secrets) {
    const std::optional<std::string> value = environment_variable(name);
    for (std::size_t at = 0; value && (at = message.find(*value, at)) != std::string::npos;
         at += kHidden.size())
      message.replace(at, value->size(), kHidden);
  }
  for (std::size_t at = 0; (at = message.find("sig=", at)) != std::string::npos;) {
    at += 4;
    message.replace(at, message.find_first_of("&'\" \n", at) - at, kHidden);
  }
  return message;
}

void check_no_secret(const std::string& url) {
  if (!has_password(url) && !has_secret_in_query(url)) return;
  refuse(
      "a URL that starts with {}:// has a password or a token in it, which command lines and logs "
      "would show\n  next: leave it out, and give it in the store's environment variables",
      url.substr(0, url.find(":/")));
}

std::optional<ObjectUrl> ObjectUrl::parse(const std::string& path) {
  const std::size_t colon = path.find("://");
  if (colon == std::string::npos) return std::nullopt;
  ObjectUrl url{.store = store_for(lower_case(path.substr(0, colon)))};
  if (url.store == nullptr) return std::nullopt;
  check_no_secret(path);
  url.root = path.substr(0, path.find('/', colon + 3));
  url.bucket = url.root.substr(colon + 3);
  if (const std::size_t at = url.bucket.find('@');
      url.store == &kAzure && at != std::string::npos) {
    url.host = url.bucket.substr(at + 1);
    url.bucket.erase(at);
  }
  if (url.bucket.empty() || url.bucket.find_first_of("@:*?[{\\ ") != std::string::npos) {
    refuse("{} does not start with the name of a bucket\n  next: write {}://bucket/key", path,
           path.substr(0, colon));
  }
  std::vector<std::string> parts = split(std::string_view(path).substr(url.root.size()), '/');
  std::erase(parts, "");
  url.key = fmt::to_string(fmt::join(parts, "/"));
  url.ends_with_slash = path.ends_with('/');
  return url;
}

ObjectUrl ObjectUrl::with_key(std::string other) const {
  return {store, root, bucket, host, std::move(other)};
}

ObjectUrl ObjectUrl::operator/(const std::string& name) const {
  return with_key(key.empty() ? name : key + "/" + name);
}

// An Azure URL without an account may mean any account.
bool ObjectUrl::is_in_bucket_of(const ObjectUrl& other) const {
  const auto account = [](const std::string& name) { return name.substr(0, name.find('.')); };
  return store == other.store && bucket == other.bucket &&
         (host.empty() || other.host.empty() || account(host) == account(other.host));
}

}  // namespace treering
