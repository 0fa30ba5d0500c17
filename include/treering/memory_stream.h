#pragma once

// dmlc-core's Stream, in memory. Rabit's programs include this, so it keeps to C++11.
// The buffer stream of dmlc/memory_io.h fails at a read past the end, which Rabit's allowed.

#include <dmlc/io.h>

#include <algorithm>
#include <cstddef>
#include <string>

namespace treering {

// Over a buffer of fixed size. A read stops at its end, and a write past it throws.
class BufferStream : public dmlc::SeekStream {
 public:
  BufferStream(void* data, std::size_t size) : data_(static_cast<char*>(data)), size_(size) {}

  using dmlc::Stream::Read;
  using dmlc::Stream::Write;

  std::size_t Read(void* out, std::size_t size) override {
    size = std::min(size, room());
    std::copy_n(data_ + std::min(at_, size_), size, static_cast<char*>(out));
    at_ += size;
    return size;
  }

  void Write(const void* in, std::size_t size) override {
    if (size > room()) {
      throw dmlc::Error("an object does not fit its buffer of " + std::to_string(size_) + " bytes");
    }
    std::copy_n(static_cast<const char*>(in), size, data_ + std::min(at_, size_));
    at_ += size;
  }

  void Seek(std::size_t place) override { at_ = place; }
  std::size_t Tell() override { return at_; }

 private:
  std::size_t room() const { return size_ - std::min(at_, size_); }

  char* data_;
  std::size_t size_;
  std::size_t at_ = 0;
};

// Over a string, which grows as it is written.
class StringStream : public dmlc::SeekStream {
 public:
  explicit StringStream(std::string* text) : text_(text) {}

  using dmlc::Stream::Read;
  using dmlc::Stream::Write;

  std::size_t Read(void* out, std::size_t size) override {
    size = at_ < text_->size() ? text_->copy(static_cast<char*>(out), size, at_) : 0;
    at_ += size;
    return size;
  }

  void Write(const void* in, std::size_t size) override {
    if (at_ > text_->size()) text_->resize(at_);
    if (size > 0) text_->replace(at_, size, static_cast<const char*>(in), size);
    at_ += size;
  }

  void Seek(std::size_t place) override { at_ = place; }
  std::size_t Tell() override { return at_; }

 private:
  std::string* text_;
  std::size_t at_ = 0;
};

}  // namespace treering
