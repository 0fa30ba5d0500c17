#include "support.h"

#include <fstream>
#include <future>
#include <thread>

#include "base/hash.h"
#include "collective/session.h"
#include "tracker/server.h"

namespace treering {

std::vector<std::string> try_job(std::size_t workers, const std::function<void(Group&)>& work,
                                 double stall_timeout) {
  const Token token(random_hex(16));
  const auto size = static_cast<std::uint32_t>(workers);
  std::promise<Address> listening;
  std::vector<std::string> errors(workers);
  std::vector<std::jthread> threads;
  threads.emplace_back([&] {
    serve_job({"127.0.0.1", 0}, token, {.workers = size},
              [&](const Address& address) { listening.set_value(address); });
  });
  const Address address = listening.get_future().get();
  for (std::uint32_t task = 0; task < size; ++task) {
    threads.emplace_back([&, task] {
      Session session(JobConfig{
          .tracker = address, .token = token, .task = task, .stall_timeout = stall_timeout});
      try {
        session.run(work);
      } catch (const Error& error) {
        errors[task] = error.what();
        session.fail_job(describe(error));
      }
    });
  }
  threads.clear();
  return errors;
}

void run_job(std::size_t workers, const std::function<void(Group&)>& work) {
  EXPECT_EQ(try_job(workers, work), std::vector<std::string>(workers));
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
