#include "net/share_memory.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/cores.h"
#include "base/hash.h"
#include "base/text.h"
#include "net/shared_pipe.h"

// The higher rank of a link opens a local socket, and sends its random name and a secret over TCP,
// where both have proved the token. The lower rank makes the memory and hands it to that socket,
// with the secret. So another user who finds the socket gets nothing, and can give nothing.

namespace treering {
namespace {

using Secret = std::array<unsigned char, 16>;
using Files = std::array<int, 2>;  // the memory, and the socket that goes with it

constexpr std::size_t kMostParcels = 1024;  // more than a socket's queue holds

struct Invitation {
  Secret name;
  Secret secret;
};

// The text is empty on success.
using Problem = std::array<char, 128>;

Descriptor local_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) fail("cannot make a local socket: {}", system_message());
  return socket;
}

// The socket's name is in the abstract namespace, so there is no file.
sockaddr_un address_of(const Invitation& invitation) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::memcpy(&address.sun_path[1], invitation.name.data(), invitation.name.size());
  return address;
}

struct Parcel {
  Secret secret{};
  iovec body{secret.data(), secret.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Files))> control{};
  msghdr message{.msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

std::unique_ptr<Link> hand_over(const Invitation& invitation) {
  const Descriptor memory = SharedPipe::make_memory();
  Files ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot make a local socket: {}", system_message());
  const Descriptor other_end(ends[1]);
  auto link = std::make_unique<SharedPipe>(memory, Descriptor(ends[0]), true);

  Parcel parcel{invitation.secret};
  sockaddr_un address = address_of(invitation);
  parcel.message.msg_name = &address;
  parcel.message.msg_namelen = sizeof(address);
  cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
  *header = {
      .cmsg_len = CMSG_LEN(sizeof(Files)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const Files files = {memory.get(), other_end.get()};
  std::memcpy(CMSG_DATA(header), files.data(), sizeof(files));
  if (::sendmsg(local_socket().get(), &parcel.message, MSG_NOSIGNAL) < 0)
    fail("cannot hand the memory over: {}", system_message());
  return link;
}

std::unique_ptr<Link> take_over(const Descriptor& door, const Secret& secret) {
  for (std::size_t i = 0; i < kMostParcels; ++i) {
    Parcel parcel;
    if (::recvmsg(door.get(), &parcel.message, MSG_CMSG_CLOEXEC) < 0) break;
    const cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) continue;
    Files files = {-1, -1};
    std::memcpy(files.data(), CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    const Descriptor memory(files[0]);
    Descriptor socket(files[1]);
    if (parcel.secret == secret && socket)
      return std::make_unique<SharedPipe>(memory, std::move(socket), false);
  }
  fail("the memory did not arrive");
}

template <class Message>
void send(Mesh& mesh, std::size_t peer, const Message& message) {
  for (std::span rest = std::as_bytes(std::span<const Message>(&message, 1)); !rest.empty();) {
    rest = rest.subspan(mesh.send_some(peer, rest));
    if (!rest.empty()) mesh.wait(peer, std::nullopt);
  }
}

template <class Message>
Message receive(Mesh& mesh, std::size_t peer) {
  Message message{};
  for (std::span rest = std::as_writable_bytes(std::span<Message>(&message, 1)); !rest.empty();) {
    rest = rest.subspan(mesh.receive_some(peer, rest));
    if (!rest.empty()) mesh.wait(std::nullopt, peer);
  }
  return message;
}

struct Move {
  std::size_t peer = 0;
  Invitation invitation{};
  Descriptor door;
  std::unique_ptr<Link> link;
  Problem problem{};

  template <class Step>
  void attempt(Step step) {
    try {
      if (problem[0] == 0) step();
    } catch (const Error& error) {
      std::string_view(error.what()).copy(problem.data(), problem.size() - 1);
    }
  }

  void hear(Mesh& mesh) {
    const auto theirs = receive<Problem>(mesh, peer);
    if (problem[0] == 0) std::copy(theirs.begin(), theirs.end() - 1, problem.begin());
  }

  void open_door() {
    fill_random(invitation.name);
    fill_random(invitation.secret);
    door = local_socket();
    const sockaddr_un address = address_of(invitation);
    if (::bind(door.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
      fail("cannot name a local socket: {}", system_message());
  }
};

[[noreturn]] void refuse_wish(const std::string& why) {
  refuse("TREERING_TRANSPORT is shm, but {}\n  next: mend that, or set it to auto", why);
}

}  // namespace

LinkWish own_link_wish() {
  const std::string wish = environment_variable("TREERING_TRANSPORT").value_or("auto");
  if (wish == "tcp") return LinkWish::kTcp;
  if (wish == "shm") return LinkWish::kSharedMemory;
  if (wish == "auto" || wish == "nccl") return LinkWish::kAuto;
  refuse("TREERING_TRANSPORT is {}, but the transports are auto, tcp, shm and nccl", quote(wish));
}

std::uint64_t own_machine() {
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  const std::string kernel = own_core_limits().kernel;
  return checksum(std::as_bytes(std::span(kernel)), network.st_ino);
}

std::string share_memory(Mesh& mesh) {
  const std::vector<Peer>& peers = mesh.peers();
  const auto wished = [&](LinkWish wish) {
    return std::ranges::count(peers, wish, &Peer::wish) > 0;
  };
  const bool forced = wished(LinkWish::kSharedMemory);
  if (wished(LinkWish::kTcp)) {
    if (forced) refuse_wish("it is tcp for some workers");
    return "";
  }
  for (std::size_t rank = 1; forced && rank < peers.size(); ++rank) {
    if (peers[rank].machine == peers[0].machine) continue;
    refuse_wish(fmt::format("{} and {} are on different machines or networks", mesh.name(0),
                            mesh.name(rank)));
  }

  std::vector<Move> moves;
  for (const std::size_t peer : mesh.neighbours()) {
    if (peers[peer].machine == peers[mesh.rank()].machine) moves.push_back({peer});
  }
  const auto first_higher = std::ranges::upper_bound(moves, mesh.rank(), {}, &Move::peer);
  const std::span to_lower(moves.begin(), first_higher);
  const std::span to_higher(first_higher, moves.end());
  for (Move& move : to_lower) {
    move.attempt([&] { move.open_door(); });
    send(mesh, move.peer, move.invitation);
  }
  for (Move& move : to_higher) {
    move.invitation = receive<Invitation>(mesh, move.peer);
    move.attempt([&] { move.link = hand_over(move.invitation); });
    send(mesh, move.peer, move.problem);
  }
  for (Move& move : to_lower) {
    move.hear(mesh);
    move.attempt([&] { move.link = take_over(move.door, move.invitation.secret); });
    send(mesh, move.peer, move.problem);
  }
  for (Move& move : to_higher) move.hear(mesh);

  std::string why;
  for (Move& move : moves) {
    if (move.problem[0] == 0) {
      mesh.replace_link(move.peer, std::move(move.link));
    } else {
      why = fmt::format("workers on {} cannot share memory: {}", peers[move.peer].host_name,
                        move.problem.data());
    }
  }
  if (forced && !why.empty()) refuse_wish(why);
  return why;
}

}  // namespace treering
