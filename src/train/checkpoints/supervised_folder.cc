#include "train/checkpoints/supervised_folder.h"

#include <mutex>
#include <set>

#include "base/hash.h"
#include "base/log.h"
#include "train/checkpoints/memory_store.h"

namespace treering {
namespace {

// A stop signal's thread may warn too.
RoundStore::Warn once_for_each_topic() {
  auto seen = std::make_shared<std::pair<std::mutex, std::set<std::string>>>();
  return [seen](const std::string& topic, const std::string& text) {
    const std::scoped_lock lock(seen->first);
    if (seen->second.insert(topic).second) log_notice(text);
  };
}

}  // namespace

SupervisedFolder::SupervisedFolder(const std::string& path) {
  CheckpointFolder& folder = folder_.emplace(path, once_for_each_topic());
  folder.claim(random_id());
  if (const std::optional<SavedRun> saved = folder.load({})) found_ = entries_of(*saved);
  on_signal_.emplace([&folder] { folder.flush(); });
}

void SupervisedFolder::append(const std::vector<Bytes>& entries) {
  for (const Bytes& entry : entries) add_entry(run_, entry);
  if (run_) folder_.value().append(run_->header, run_->records, true);
}

void SupervisedFolder::close() {
  folder_.value().flush();
  on_signal_.reset();
  folder_.reset();
}

}  // namespace treering
