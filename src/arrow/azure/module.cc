#include <arrow/filesystem/azurefs.h>

#include <sstream>

#include "arrow/filesystem_bucket.h"

namespace treering {
namespace {

using arrow::fs::AzureOptions;
using Settings = std::map<std::string, std::string>;

// The settings of the connection string, and what other variables add to them.
Settings settings_of(const BucketAddress& address) {
  Settings settings = {
      {"AccountName", address.variable({"AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"})},
      {"AccountKey", address.variable({"AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"})},
      {"SharedAccessSignature", address.variable({"AZURE_STORAGE_SAS_TOKEN"})}};
  std::istringstream connection(address.variable({"AZURE_STORAGE_CONNECTION_STRING"}));
  for (std::string setting; std::getline(connection, setting, ';');) {
    const std::size_t equals = setting.find('=');
    if (equals != std::string::npos)
      settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return settings;
}

// A host is either account.blob.suffix or account.dfs.suffix.
void use_host(const std::string& host, AzureOptions& options) {
  const std::size_t dot = host.find('.');
  options.account_name = host.substr(0, dot);
  const std::size_t suffix = dot == std::string::npos ? dot : host.find('.', dot + 1);
  if (suffix == std::string::npos) return;
  options.blob_storage_authority = ".blob" + host.substr(suffix);
  options.dfs_storage_authority = ".dfs" + host.substr(suffix);
}

// An emulator has the account in its path, as in http://127.0.0.1:10000/account.
void use_endpoint(std::string url, AzureOptions& options) {
  if (url.ends_with('/')) url.pop_back();
  if (const std::size_t colon = url.find("://"); colon != std::string::npos) {
    options.blob_storage_scheme = options.dfs_storage_scheme = url.substr(0, colon);
    url.erase(0, colon + 3);
  }
  const std::size_t slash = url.find('/');
  if (slash == std::string::npos) return use_host(url, options);
  options.blob_storage_authority = options.dfs_storage_authority = url.substr(0, slash);
  options.account_name = url.substr(slash + 1);
}

AzureOptions options_for(const BucketAddress& address) {
  Settings settings = settings_of(address);
  AzureOptions options;
  options.account_name = settings["AccountName"];
  if (settings.contains("EndpointSuffix"))
    use_host(options.account_name + ".blob." + settings["EndpointSuffix"], options);
  if (settings.contains("BlobEndpoint")) use_endpoint(settings["BlobEndpoint"], options);
  const std::string account = address.host.substr(0, address.host.find('.'));
  if (!account.empty() && !options.account_name.empty() && account != options.account_name) {
    options = {};  // the variables are for another account
    settings.clear();
  }
  if (!account.empty() && !settings.contains("BlobEndpoint")) use_host(address.host, options);
  if (options.account_name.empty()) {
    throw StoreError(StoreError::Kind::kOther,
                     "it names no account; write container@account.dfs.core.windows.net, or set "
                     "AZURE_STORAGE_ACCOUNT_NAME");
  }
  const std::string key = settings["AccountKey"];
  const std::string token = settings["SharedAccessSignature"];
  from_store([&] {
    if (!key.empty()) return options.ConfigureAccountKeyCredential(key);
    if (token.empty()) return options.ConfigureDefaultCredential();
    return options.ConfigureSASCredential(token.starts_with('?') ? token : "?" + token);
  });
  options.background_writes = false;  // which would queue blocks without a limit
  return options;
}

class Azure final : public ArrowStore {
 public:
  void start() override { silence_arrow(); }

  std::shared_ptr<StoreBucket> open(const BucketAddress& address) override {
    const AzureOptions options = options_for(address);
    return std::make_shared<FilesystemBucket>(
        from_store([&] { return arrow::fs::AzureFileSystem::Make(options); }), address.bucket);
  }
};

}  // namespace
}  // namespace treering

extern "C" void* treering_arrow_module() {
  static treering::ArrowStore* const store = new treering::Azure;
  return store;
}
