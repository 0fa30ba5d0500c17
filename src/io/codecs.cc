#include "io/codecs.h"

#include <dlfcn.h>
#include <isa-l/igzip_lib.h>
#include <zlib.h>
#include <zstd.h>

#include <new>

#include "io/arrow_module.h"

namespace treering {
namespace {

// Both gzip libraries only read their input, but take it as mutable.
std::uint8_t* as_input(std::string_view input) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(input.data()));
}

struct IsalLibrary {
  IsalLibrary() {
    const std::string own_copy =
        find_private_library("libtreering-isal.so").value_or("libisal.so.2");
    void* const library = ::dlopen(own_copy.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return;
    init = reinterpret_cast<decltype(init)>(::dlsym(library, "isal_inflate_init"));
    read_header =
        reinterpret_cast<decltype(read_header)>(::dlsym(library, "isal_read_gzip_header"));
    inflate = reinterpret_cast<decltype(inflate)>(::dlsym(library, "isal_inflate"));
  }

  decltype(&isal_inflate_init) init = nullptr;
  decltype(&isal_read_gzip_header) read_header = nullptr;
  decltype(&isal_inflate) inflate = nullptr;
};

class Isal final : public Codec {
 public:
  explicit Isal(const IsalLibrary& library) : library_(library) { start_member(); }

  // The header is read by its own call, since `isal_inflate` forgets one that comes in pieces.
  Step unpack(std::string_view input, std::span<char> output) override {
    state_.next_in = as_input(input);
    state_.avail_in = static_cast<std::uint32_t>(input.size());
    state_.next_out = reinterpret_cast<std::uint8_t*>(output.data());
    state_.avail_out = static_cast<std::uint32_t>(output.size());
    int status = ISAL_DECOMP_OK;
    if (!has_header_) {
      status = library_.read_header(&state_, &header_);
      has_header_ = status == ISAL_DECOMP_OK;
    }
    if (has_header_) status = library_.inflate(&state_);
    Step step{input.size() - state_.avail_in, output.size() - state_.avail_out,
              state_.block_state == ISAL_BLOCK_FINISH};
    if (status < 0)
      step.error = status == ISAL_INCORRECT_CHECKSUM ? "its checksum is wrong" : "it is damaged";
    if (step.ends_member) start_member();
    return step;
  }

 private:
  void start_member() {
    library_.init(&state_);
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
    header_ = {};
    has_header_ = false;
  }

  const IsalLibrary& library_;
  inflate_state state_{};
  isal_gzip_header header_{};
  bool has_header_ = false;
};

class Zlib final : public Codec {
 public:
  Zlib() {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, kGzipWrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Zlib() override { inflateEnd(&stream_); }

  Step unpack(std::string_view input, std::span<char> output) override {
    stream_.next_in = as_input(input);
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    Step step{input.size() - stream_.avail_in, output.size() - stream_.avail_out,
              status == Z_STREAM_END};
    if (step.ends_member) {
      inflateReset(&stream_);
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      step.error = stream_.msg != nullptr ? stream_.msg : "it is damaged";
    }
    return step;
  }

 private:
  z_stream stream_{};
};

// The library refuses a frame whose window would take more than 128 MiB.
class Zstd final : public Codec {
 public:
  Zstd() : context_(ZSTD_createDCtx()) {
    if (context_ == nullptr) throw std::bad_alloc();
  }
  ~Zstd() override { ZSTD_freeDCtx(context_); }

  Step unpack(std::string_view input, std::span<char> output) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &out, &in);
    return {in.pos, out.pos, status == 0,
            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : ""};
  }

 private:
  ZSTD_DCtx* context_;
};

// A file may also start with a skippable frame, as those of pzstd do.
bool is_zstd(std::string_view start) {
  return start.starts_with("\x28\xB5\x2F\xFD") ||
         (start.size() >= 4 && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18");
}

}  // namespace

std::unique_ptr<Codec> isal_codec() {
  static const IsalLibrary library;
  if (library.init == nullptr || library.read_header == nullptr || library.inflate == nullptr)
    return nullptr;
  return std::make_unique<Isal>(library);
}

std::unique_ptr<Codec> zlib_codec() { return std::make_unique<Zlib>(); }

std::unique_ptr<Codec> zstd_codec() { return std::make_unique<Zstd>(); }

std::unique_ptr<Codec> codec_for(std::string_view start) {
  if (is_zstd(start)) return zstd_codec();
  if (!start.starts_with("\x1F\x8B")) return nullptr;
  std::unique_ptr<Codec> fastest = isal_codec();
  return fastest ? std::move(fastest) : zlib_codec();
}

}  // namespace treering
