#include "gpu_simulator/runtime/streams.h"

#include <algorithm>

namespace gpu_simulator {

bool Mark::reached() const { return stream->finished >= count; }

Streams::~Streams() {
  for (const auto& stream : streams_) stream->queue.clear();  // queues may point at each other
}

Stream& Streams::create(int device, Stream::Kind kind) {
  std::erase_if(streams_, [](const auto& old) { return old->destroyed && old->queue.empty(); });
  Stream& stream = *streams_.emplace_back(std::make_shared<Stream>());
  stream.device = device;
  stream.kind = kind;
  return stream;
}

Stream* Streams::find(const void* handle) const {
  for (const auto& stream : streams_) {
    if (stream.get() == handle && !stream->destroyed) return stream.get();
  }
  return nullptr;
}

std::vector<Mark> Streams::ends(int device) const {
  std::vector<Mark> marks;
  for (const auto& stream : streams_) {
    if (stream->device == device) marks.push_back(stream->end());
  }
  return marks;
}

void Streams::enqueue(Stream& stream, Work work, std::vector<Mark> after) {
  // The default stream and the blocking ones wait for each other.
  using enum Stream::Kind;
  for (const auto& other : streams_) {
    const bool tied = stream.kind != kNonBlocking && other->kind != kNonBlocking &&
                      stream.kind != other->kind && stream.device == other->device;
    if (tied && !other->queue.empty()) after.push_back(other->end());
  }
  stream.queue.push_back({std::move(work), std::move(after)});
}

void Streams::drop_work(int device) {
  for (const auto& stream : streams_) {
    if (stream->device != device) continue;
    stream->finished += stream->queue.size();
    stream->queue.clear();
  }
}

bool Streams::step(Stream& stream) {
  if (stream.queue.empty()) return false;
  const Stream::Entry& entry = stream.queue.front();
  if (!std::ranges::all_of(entry.after, &Mark::reached)) return false;
  try {
    if (entry.work && !entry.work()) return false;
    stream.queue.pop_front();
    ++stream.finished;
    ++steps_;
  } catch (const Fault& fault) {
    on_fault_(stream.device, fault);
  }
  return true;
}

bool Streams::advance(const std::vector<Mark>& awaited) {
  std::vector<Stream*> busy;
  for (const auto& stream : streams_) {
    if (stream->queue.empty()) continue;
    busy.insert(busy.begin() + chance_.below(busy.size() + 1), stream.get());
  }
  bool moved = false;
  std::vector<Stream*> passed_over;
  for (Stream* const stream : busy) {
    const bool wanted = std::ranges::any_of(
        awaited, [&](const Mark& mark) { return mark.stream.get() == stream && !mark.reached(); });
    if (wanted || chance_.below(4) == 0) {
      moved |= step(*stream);
    } else {
      passed_over.push_back(stream);
    }
  }
  if (moved || std::ranges::all_of(awaited, &Mark::reached)) return moved;
  return std::ranges::any_of(passed_over, [&](Stream* stream) { return step(*stream); });
}

}  // namespace gpu_simulator
