#pragma once

#include <functional>
#include <optional>
#include <string>

#include "collective/agree.h"

namespace treering {

class Session;

// What a job settles once, such as its list of files. Like the values of `recall_or_compute`, a
// fact comes from any rank that holds it. If all of those are lost, it comes from the job's
// archive.
class JobFacts {
 public:
  // These facts last only as long as some rank holds them.
  JobFacts() = default;
  // `prefix` must be the same for every start of the program, and used for nothing else in the job.
  JobFacts(Session& session, std::string prefix) : session_(&session), prefix_(std::move(prefix)) {}

  // Collective. Gives every rank the fact, if the job has settled it.
  template <class T>
  void recall(Group& group, const std::string& name, std::optional<T>& held) const {
    if (!held) {
      if (const std::optional<Bytes> archived = read(name)) held = decode<T>(*archived);
    }
    treering::recall(group, held);
  }

  // Every rank calls this in every generation, since the archive may have been lost meanwhile.
  template <class T>
  void keep(const std::string& name, const T& fact) const {
    write(name, [&] { return encode(fact); });
  }

  // Collective. Recalls the fact, or else has all ranks `compute` it, and keeps it.
  template <class T, class Compute>
  const T& settle(Group& group, const std::string& name, std::optional<T>& held,
                  Compute compute) const {
    recall(group, name, held);
    keep(name, held ? *held : held.emplace(compute()));
    return held.value();
  }

 private:
  std::optional<Bytes> read(const std::string& name) const;
  // Does nothing if the archive has that fact.
  void write(const std::string& name, const std::function<Bytes()>& fact) const;

  Session* session_ = nullptr;
  std::string prefix_;
};

}  // namespace treering
