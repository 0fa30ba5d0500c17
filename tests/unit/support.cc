#include "support.h"

#include <fstream>
#include <future>
#include <thread>

#include "base/hash.h"
#include "collective/session.h"
#include "tracker/server/standalone.h"

namespace treering {

void with_tracker(const TrackerOptions& options, const std::function<void(JobConfig)>& worker) {
  const Token token(random_hex(16));
  std::promise<Address> listening;
  std::vector<std::jthread> threads;
  threads.emplace_back([&] {
    serve_job({"127.0.0.1", 0}, token, options,
              [&](const Address& address) { listening.set_value(address); });
  });
  const Address address = listening.get_future().get();
  for (std::uint32_t task = 0; task < options.workers; ++task) {
    threads.emplace_back(worker, JobConfig{.tracker = address, .token = token, .task = task});
  }
}

std::vector<std::string> try_job(std::size_t workers, const std::function<void(Group&)>& work,
                                 double stall_timeout) {
  std::vector<std::string> errors(workers);
  with_tracker({.workers = static_cast<std::uint32_t>(workers)}, [&](JobConfig job) {
    job.stall_timeout = stall_timeout;
    Session session(job);
    try {
      session.run(work);
    } catch (const Error& error) {
      errors[job.task] = error.what();
      session.fail_job(describe(error));
    }
  });
  return errors;
}

void run_job(std::size_t workers, const std::function<void(Group&)>& work) {
  EXPECT_EQ(try_job(workers, work), std::vector<std::string>(workers));
}

void run_job(const Machines& machines, const std::function<void(Group&)>& work) {
  with_tracker({.workers = static_cast<std::uint32_t>(machines.size())}, [&](JobConfig job) {
    job.machine = machines[job.task];
    Session session(job);
    try {
      session.run(work);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
      session.fail_job(describe(error));
    }
  });
}

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << "no '" << part << "' in: " << text;
  }
  return testing::AssertionSuccess();
}

TemporaryFolder::TemporaryFolder()
    : root_(std::filesystem::temp_directory_path() / ("treering-test-" + random_hex(8))) {
  std::filesystem::create_directory(root_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& text) const {
  std::filesystem::create_directories((root_ / name).parent_path());
  std::ofstream(path(name), std::ios::binary) << text;
  return path(name);
}

}  // namespace treering
