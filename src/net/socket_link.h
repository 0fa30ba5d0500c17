#pragma once

#include "io/file.h"
#include "net/link.h"

namespace treering {

// The bytes of a connected socket, with no protection of their own.
class SocketLink final : public Link {
 public:
  explicit SocketLink(Descriptor socket) : socket_(std::move(socket)) {}

  std::size_t send(std::span<const std::byte> bytes) override;
  std::size_t receive(std::span<std::byte> bytes) override;
  int descriptor() const override { return socket_.get(); }
  void limit_silence(double seconds, Reader reader) override;
  void check_silence() const override;
  int peer_cpu() const override;

 private:
  Descriptor socket_;
  int silence_seconds_ = 0;  // 0 for no limit
};

}  // namespace treering
