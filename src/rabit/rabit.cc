#include "rabit/rabit.h"

#include <algorithm>
#include <array>
#include <cstdarg>

#include "base/system.h"
#include "rabit/worker.h"

namespace rabit {
namespace {

std::string format_text(const char* format, std::va_list arguments) {
  char* made = nullptr;
  if (::vasprintf(&made, format, arguments) < 0) return format;
  const std::unique_ptr<char, decltype(&std::free)> owner(made, &std::free);
  return made;
}

// Rabit's programs catch dmlc::Error. The job has ended by then, and remembers the cause.
template <class Call>
auto translating(Call call) {
  try {
    return call(worker::job());
  } catch (const treering::Error& error) {
    throw dmlc::Error(error.what());
  }
}

std::span<std::byte> bytes_at(void* data, std::size_t bytes) {
  return {static_cast<std::byte*>(data), bytes};
}

}  // namespace

bool Init(int argc, char** argv) {
  worker::start(argc, argv);
  return true;
}

bool Finalize() {
  translating([](auto& /*job*/) { worker::finish(); });
  return true;
}

int GetRank() { return static_cast<int>(worker::job().rank()); }
int GetWorldSize() { return static_cast<int>(worker::job().size()); }
bool IsDistributed() { return worker::job().distributed(); }
std::string GetProcessorName() { return treering::host_name(); }
int VersionNumber() { return static_cast<int>(worker::job().version()); }

void TrackerPrint(const std::string& message) {
  // Rabit's tracker logs each message as a line.
  worker::job().print(IsDistributed() && !message.ends_with('\n') ? message + '\n' : message);
}

int LoadCheckPoint(Serializable* global, Serializable* local) {
  worker::restart_count();
  return static_cast<int>(
      translating([&](auto& job) { return job.load_checkpoint(global, local); }));
}

void CheckPoint(const Serializable* global, const Serializable* local) {
  worker::count_call("CheckPoint");
  translating([&](auto& job) { job.checkpoint(global, local); });
  worker::restart_count();
}

void LazyCheckPoint(const Serializable* global) { CheckPoint(global); }

void Broadcast(void* data, std::size_t bytes, int root) {
  worker::count_call("Broadcast");
  translating([&](auto& job) {
    job.broadcast_bytes(bytes_at(data, bytes), static_cast<std::size_t>(root));
  });
}

void Broadcast(std::string* text, int root) {
  std::vector<char> letters(text->begin(), text->end());
  Broadcast(&letters, root);
  text->assign(letters.begin(), letters.end());
}

void engine::Allreduce(void* data, std::size_t count, const Reduction& reduction,
                       const std::function<void()>& prepare) {
  using treering::Kind;
  using treering::Op;
  constexpr std::array kOps = {Op::kMax, Op::kMin, Op::kSum, Op::kBitOr};
  utils::Check(reduction.element_size <= UINT32_MAX, "an element of Allreduce has over 4 GiB");
  // A Reducer holds no state, and its function runs on the thread that makes the call.
  thread_local Combine combine = nullptr;
  treering::Reducer reducer{
      .op = reduction.op < 0 ? Op::kCustom : kOps.at(static_cast<std::size_t>(reduction.op)),
      .element_size = static_cast<std::uint32_t>(reduction.element_size),
      .apply = [](std::byte* into, const std::byte* from, std::size_t bytes, std::size_t size) {
        combine(into, from, bytes, size);
      }};
  if (reduction.is_integer) reducer.kind = reduction.is_signed ? Kind::kSigned : Kind::kUnsigned;
  if (reduction.is_float) reducer.kind = Kind::kFloat;
  worker::count_call("Allreduce");
  translating([&](auto& job) {
    job.allreduce_bytes(bytes_at(data, count * reduction.element_size), reducer, [&] {
      if (prepare) prepare();
      combine = reduction.combine;
    });
  });
}

// A rank knows only its own slice, and learning the others' would cost a call.
void engine::Allgather(void* data, std::size_t bytes, std::size_t own_begin,
                       std::size_t own_bytes) {
  utils::Check(own_begin <= bytes && own_bytes <= bytes - own_begin,
               "a slice of Allgather ends after its buffer; give its start and its size");
  const std::span<std::byte> all = bytes_at(data, bytes);
  std::ranges::fill(all.first(own_begin), std::byte{0});
  std::ranges::fill(all.subspan(own_begin + own_bytes), std::byte{0});
  worker::count_call("Allgather");
  translating([&](auto& job) { job.allreduce_bytes(all, treering::bit_or_of<std::uint8_t>()); });
}

void TrackerPrintf(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const std::string text = format_text(format, arguments);
  va_end(arguments);
  TrackerPrint(text);
}

void utils::Check(bool holds, const char* format, ...) {
  if (holds) return;
  std::va_list arguments;
  va_start(arguments, format);
  const std::string text = format_text(format, arguments);
  va_end(arguments);
  throw dmlc::Error(text);
}

void utils::Assert(bool holds, const char* format, ...) {
  if (holds) return;
  std::va_list arguments;
  va_start(arguments, format);
  const std::string text = format_text(format, arguments);
  va_end(arguments);
  throw dmlc::Error(text);
}

void utils::Error(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const std::string text = format_text(format, arguments);
  va_end(arguments);
  throw dmlc::Error(text);
}

void utils::Printf(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  static_cast<void>(std::vprintf(format, arguments));
  va_end(arguments);
}

int utils::SPrintf(char* out, std::size_t size, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const int length = std::vsnprintf(out, size, format, arguments);
  va_end(arguments);
  return length;
}

}  // namespace rabit
