#include "net/channel.h"

#include <array>
#include <cstring>
#include <span>

namespace treering {
namespace {

constexpr std::uint32_t kMaxMessageBytes = 8U << 20;
constexpr std::size_t kMaxQueuedBytes = 64U << 20;
constexpr std::size_t kReadBytes = 16U << 10;

}  // namespace

class Channel::State : public std::enable_shared_from_this<State> {
 public:
  State(EventLoop& loop, std::unique_ptr<Link> link, Handlers handlers)
      : loop_(loop),
        link_(std::move(link)),
        watch_(loop.watch(link_->descriptor())),
        handlers_(std::move(handlers)) {}

  // The link may hold bytes that its descriptor no longer shows, so this waits for the descriptor
  // only once the link is drained.
  void keep_receiving(bool is_drained) {
    const auto again = [self = shared_from_this()] {
      const bool drained = self->receive();
      if (!self->ended_) self->keep_receiving(drained);
    };
    is_drained ? watch_->when_readable(again) : loop_.post(again);
  }

  // Reads everything before it delivers any message. A reply to a dead sender would cause a TCP
  // reset, which discards the unread bytes. Returns true if the link had no more.
  bool receive() {
    if (ended_) return true;
    bool is_drained = false;
    std::string problem;
    try {
      do is_drained = !read_some();
      while (!is_drained && incoming_.size() < kMaxMessageBytes);
    } catch (const LinkBroken& broken) {
      problem = broken.what();
    }
    deliver();
    if (!problem.empty()) end(problem);
    return is_drained || ended_;
  }

  void send(const Bytes& message) {
    if (ended_ || cannot_send_) return;
    if (message.size() > kMaxMessageBytes || queued_.size() > kMaxQueuedBytes) {
      cannot_send_ = true;
      return loop_.post(
          [self = shared_from_this()] { self->end("more was sent than the other side takes"); });
    }
    const Bytes length = encode(static_cast<std::uint32_t>(message.size()));
    queued_.insert(queued_.end(), length.begin(), length.end());
    queued_.insert(queued_.end(), message.begin(), message.end());
    if (writing_.empty()) write_queued();
  }

  void limit_silence(double seconds) {
    if (link_) link_->limit_silence(seconds, Link::Reader::kPrompt);
  }

  void abandon() {
    ended_ = true;
    if (writing_.empty()) close();
  }

 private:
  bool read_some() {
    std::array<std::byte, kReadBytes> block;  // NOLINT(*-member-init): the link fills it
    const std::size_t count = link_->receive(block);
    incoming_.insert(incoming_.end(), block.data(), block.data() + count);
    return count > 0;
  }

  void deliver() {
    std::span<const std::byte> rest = incoming_;
    for (std::uint32_t length = 0; !ended_ && rest.size() >= sizeof(length);) {
      std::memcpy(&length, rest.data(), sizeof(length));
      if (length > kMaxMessageBytes) return end("it sent an oversized message");
      if (rest.size() - sizeof(length) < length) break;
      const auto body = rest.subspan(sizeof(length), length);
      rest = rest.subspan(sizeof(length) + length);
      try {
        handlers_.on_message({body.begin(), body.end()});
      } catch (const Error& error) {
        return end(error.what());
      }
    }
    incoming_.erase(incoming_.begin(), incoming_.end() - std::ssize(rest));
  }

  void write_queued() {
    try {
      while (link_ && (written_ < writing_.size() || take_queued())) {
        const std::size_t sent = link_->send(std::span(writing_).subspan(written_));
        if (sent == 0)
          return watch_->when_writable([self = shared_from_this()] { self->write_queued(); });
        written_ += sent;
      }
    } catch (const LinkBroken&) {
      // The reading side reports the failure, after it has delivered the peer's last messages.
      cannot_send_ = true;
      queued_.clear();
      take_queued();
    }
    if (ended_) close();
  }

  bool take_queued() {
    writing_ = std::exchange(queued_, {});
    written_ = 0;
    return !writing_.empty();
  }

  void end(const std::string& why) {
    close();
    if (!std::exchange(ended_, true)) handlers_.on_end(why);
  }

  void close() {
    watch_.reset();
    link_.reset();
  }

  EventLoop& loop_;
  std::unique_ptr<Link> link_;
  std::unique_ptr<EventLoop::Watch> watch_;
  Handlers handlers_;
  Bytes incoming_;  // the start of a message
  Bytes queued_;
  Bytes writing_;
  std::size_t written_ = 0;
  bool ended_ = false;
  bool cannot_send_ = false;
};

Channel::Channel(EventLoop& loop, std::unique_ptr<Link> link, Handlers handlers)
    : state_(std::make_shared<State>(loop, std::move(link), std::move(handlers))) {
  state_->keep_receiving(false);
}

Channel::~Channel() { state_->abandon(); }

void Channel::send(const Bytes& message) { state_->send(message); }

// A handler may destroy this Channel, so the state is held for the call.
void Channel::catch_up() {
  for (const auto state = state_; !state->receive();) {
  }
}

void Channel::limit_silence(double seconds) { state_->limit_silence(seconds); }

}  // namespace treering
