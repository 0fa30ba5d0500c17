#include "net/lookup.h"

#include <netdb.h>

#include <algorithm>
#include <asio/ip/tcp.hpp>
#include <atomic>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/start_thread.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::size_t kMostAddresses = 16;
constexpr int kMostThreads = 64;

std::atomic<int> threads = 0;

Lookup::Result failure(const std::string& host, const std::string& cause) {
  return {.error = fmt::format("the name {} does not resolve ({})", quote(host), cause)};
}

Lookup::Result ask_resolver(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); code != 0) {
    return failure(host, code == EAI_SYSTEM ? system_message() : ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<Ip> ips;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    asio::ip::tcp::endpoint endpoint;
    std::memcpy(endpoint.data(), one->ai_addr, one->ai_addrlen);
    const bool known = std::ranges::count(ips, endpoint.address()) > 0;
    if (!known && ips.size() < kMostAddresses) ips.push_back(endpoint.address());
  }
  return {.ips = ips};
}

}  // namespace

bool is_host(const std::string& text) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  return parse_ip(text) || (text.size() <= NI_MAXHOST && std::ranges::all_of(text, fits));
}

Lookup::Lookup(const std::string& host) : host_(host) {
  const auto promise = std::make_shared<std::promise<Result>>();
  result_ = promise->get_future();
  if (const auto ip = parse_ip(host)) {
    promise->set_value({.ips = {*ip}});
  } else if (threads >= kMostThreads) {
    promise->set_value(failure(host, "the name server has yet to answer earlier questions"));
  } else {
    start_thread("look up a host's name", [promise, host] {
      promise->set_value(ask_resolver(host));
      --threads;
    }).detach();
    ++threads;  // here, so that the next lookup sees it however late the thread starts
  }
}

bool Lookup::is_done() const { return result_.wait_for(Seconds(0)) == std::future_status::ready; }

Lookup::Result Lookup::result() const {
  return is_done() ? result_.get() : failure(host_, "no answer from the name server");
}

Lookup::Result Lookup::wait(double seconds) const {
  const Clock::time_point start = Clock::now();
  while (!is_done() && seconds_between(start) < seconds) {
    check_interrupt();
    result_.wait_for(Seconds(kInterruptSeconds));
  }
  return result();
}

}  // namespace treering
