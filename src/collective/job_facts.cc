#include "collective/job_facts.h"

#include "collective/job_archive.h"
#include "collective/session.h"

namespace treering {

std::optional<Bytes> JobFacts::read(const std::string& name) const {
  if (session_ == nullptr) return std::nullopt;
  const std::string topic = prefix_ + "/" + name;
  std::optional<Bytes> fact;
  session_->with_archive([&](const JobArchive& archive) {
    if (archive.count(topic) > 0) fact = archive.entry(topic, 0);
  });
  return fact;
}

void JobFacts::write(const std::string& name, const std::function<Bytes()>& fact) const {
  if (session_ == nullptr) return;
  const std::string topic = prefix_ + "/" + name;
  bool is_full = false;
  session_->with_archive([&](JobArchive& archive) {
    is_full = archive.count(topic) == 0 && !archive.add(topic, fact());
  });
  if (!is_full) return;
  session_->notice("facts",
                   fmt::format("warning: the tracker holds its limit of {} MiB for this job, so if "
                               "all workers are lost at once, later changes to the data go "
                               "unnoticed\n  next: split the work into several jobs",
                               kMaxArchiveBytes >> 20));
}

}  // namespace treering
