#include <sys/resource.h>

#include <deque>
#include <future>
#include <thread>

#include "base/hash.h"
#include "collective/membership.h"
#include "net/connect.h"
#include "tracker/server/standalone.h"
#include "unit/support.h"

namespace treering {
namespace {

// Joins, and finishes at once, without any links to its peers.
class IdleWorker {
 public:
  IdleWorker(Reactor& reactor, Address tracker, const Token& token, std::uint32_t task,
             std::size_t& left)
      : membership({.version = std::string(version()), .task = task, .process = random_id()}),
        reactor_(reactor),
        tracker_(std::move(tracker)),
        token_(token),
        left_(left) {
    connect();
  }

  Membership membership;

 private:
  void connect() {
    dial(reactor_, tracker_, token_, {}, 300, [this](Dialled made) {
      if (!made.link) return connect();  // more came at once than handshakes may be pending
      channel_.emplace(reactor_, std::move(made.link),
                       Channel::Handlers{[this](const Bytes& bytes) { hear(bytes); },
                                         [this](const std::string& /*why*/) { leave(); }});
      channel_->send(encode<WorkerMessage>(membership.greeting({}, Clock::now())));
    });
  }

  void hear(const Bytes& bytes) {
    const auto incoming = decode<TrackerMessage>(bytes);
    membership.hear(incoming, Clock::now());
    if (std::holds_alternative<message::Assignment>(incoming)) {
      channel_.value().send(encode<WorkerMessage>(message::Finished{1}));
    }
    if (membership.done() || membership.failure()) leave();
  }

  void leave() {
    channel_.reset();
    if (--left_ == 0) reactor_.stop();
  }

  Reactor& reactor_;
  Address tracker_;
  Token token_;
  std::size_t& left_;
  std::optional<Channel> channel_;
};

TEST(TrackerServer, FormsAJobOfAThousandWorkersOverSockets) {
  constexpr std::uint32_t kWorkers = 1000;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);

  const Token token(random_hex(16));
  std::promise<Address> listening;
  auto status = std::async(std::launch::async, [&] {
    return serve_job({"127.0.0.1", 0}, token, {kWorkers, {.silence = 300}},
                     [&](const Address& address) { listening.set_value(address); });
  });
  const Address address = listening.get_future().get();
  Reactor reactor;
  std::size_t left = kWorkers;
  std::deque<IdleWorker> workers;
  for (std::uint32_t task = 0; task < kWorkers; ++task) {
    workers.emplace_back(reactor, address, token, task, left);
  }
  reactor.run();
  for (std::uint32_t task = 0; task < kWorkers; ++task) {
    const Membership& membership = workers[task].membership;
    ASSERT_TRUE(membership.done());
    ASSERT_EQ(membership.assignment().rank, task);
    ASSERT_EQ(membership.assignment().peers.size(), kWorkers);
  }
  EXPECT_EQ(status.get(), 0);
}

}  // namespace
}  // namespace treering
