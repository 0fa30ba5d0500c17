// TLS 1.3 from OpenSSL with a pre-shared key, which needs no certificates. The handshake also runs
// X25519, so a token that leaks later does not open recorded traffic.

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <string_view>

#include "net/record_link.h"

namespace treering {
namespace {

constexpr std::string_view kIdentity = "treering";

// TLS checks a record's length only once that many bytes have come, so a damaged length could leave
// both ends waiting. We pad each record to a multiple of this number, and test the length as soon
// as it arrives. Flipping any one or two bits of a multiple of 37 never gives another.
constexpr std::size_t kPaddingBlock = 37;
constexpr std::size_t kTagBytes = 16;
// With its byte for the type, this pads to the largest such multiple that a record holds.
constexpr std::size_t kRecordBytes = 16'352;

// AES-GCM wants a new key within 2^24 records (RFC 8446, section 5.5).
constexpr std::uint64_t kRecordsForEachKey = 1U << 16;

#ifdef TREERING_STATIC_OPENSSL
// The system's configuration is written for the system's OpenSSL, and this one is our own.
constexpr std::uint64_t kStartOptions = OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT;
#else
constexpr std::uint64_t kStartOptions = 0;  // options would change OpenSSL for the whole program
#endif

void require(bool succeeded) {
  if (succeeded) return;
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  fail("cannot set up TLS: {}", reason != nullptr ? reason : "OpenSSL gave no reason");
}

class TlsLink final : public RecordLink {
 public:
  TlsLink(std::unique_ptr<Link> wire, const LinkKey& key, Side side)
      : RecordLink(std::move(wire)), key_(key), tls_(SSL_new(context()), SSL_free) {
    require(tls_ != nullptr);
    BIO* const bio = BIO_new(wire_method());
    require(bio != nullptr);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls_.get(), bio, bio);
    SSL_set_app_data(tls_.get(), this);
    if (side == Side::kListener) {
      SSL_set_accept_state(tls_.get());
      return;
    }
    SSL_set_connect_state(tls_.get());
    // No authority is trusted, so a listener that answers with a certificate is refused.
    SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  }

  bool establish() override {
    const bool is_complete = succeeded([this] { return SSL_do_handshake(tls_.get()); });
    if (!flush()) throw LinkBroken("the socket has no room for a handshake");
    if (!is_complete) require_wire();
    return is_complete;
  }

 private:
  std::size_t seal(std::span<const std::byte> bytes) override {
    bytes = bytes.first(std::min(bytes.size(), kBatchBytes / kRecordBytes * kRecordBytes));
    for (std::size_t done = 0, written = 0; done < bytes.size(); done += written) {
      if (++records_ % kRecordsForEachKey == 0)
        require(SSL_key_update(tls_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1);
      const std::size_t length = std::min(bytes.size() - done, kRecordBytes);
      if (SSL_write_ex(tls_.get(), &bytes[done], length, &written) != 1) report_damage();
    }
    return bytes.size();
  }

  std::size_t open(std::span<std::byte> bytes) override {
    std::size_t count = 0;
    return succeeded([&] { return SSL_read_ex(tls_.get(), bytes.data(), bytes.size(), &count); })
               ? count
               : 0;
  }

  // Returns false if OpenSSL needs more bytes from the wire.
  template <class Call>
  bool succeeded(const Call& call) {
    is_starved_ = false;
    const bool result = call() == 1;
    if (!has_bad_length_ && (result || is_starved_)) return result;
    ERR_clear_error();
    report_damage();
  }

  // OpenSSL calls the functions below.

  static TlsLink& of(const SSL* tls) { return *static_cast<TlsLink*>(SSL_get_app_data(tls)); }

  static int write(BIO* bio, const char* data, std::size_t size, std::size_t* written) {
    try {
      static_cast<TlsLink*>(BIO_get_data(bio))->queue(std::as_bytes(std::span(data, size)));
    } catch (const std::bad_alloc&) {
      return 0;
    }
    *written = size;
    return 1;
  }

  static int read(BIO* bio, char* data, std::size_t size, std::size_t* count) {
    TlsLink& self = *static_cast<TlsLink*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    *count = self.read_wire(std::as_writable_bytes(std::span(data, size)));
    if (*count > 0) return 1;
    self.is_starved_ = true;
    BIO_set_retry_read(bio);
    return 0;
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  static void check_length(int is_outgoing, int /*version*/, int kind, const void* data,
                           std::size_t size, SSL* tls, void* /*argument*/) {
    if (is_outgoing != 0 || kind != SSL3_RT_HEADER || size != SSL3_RT_HEADER_LENGTH) return;
    const auto* const header = static_cast<const unsigned char*>(data);
    const std::size_t length = std::size_t{header[3]} << 8U | header[4];
    // The hellos are not encrypted, and so not padded.
    if (header[0] != SSL3_RT_APPLICATION_DATA && SSL_in_init(tls) != 0) return;
    if (length % kPaddingBlock != kTagBytes) of(tls).has_bad_length_ = true;
  }

  static unsigned give_key(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
    const LinkKey& own = of(tls).key_;
    if (room < own.size()) return 0;
    std::ranges::copy(own, key);
    return static_cast<unsigned>(own.size());
  }

  static unsigned offer_key(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room,
                            unsigned char* key, unsigned room) {
    if (identity_room <= kIdentity.size()) return 0;
    *std::ranges::copy(kIdentity, identity).out = '\0';
    return give_key(tls, identity, key, room);
  }

  // These two are never freed, since the tracker's thread may still run when the process exits.

  static const BIO_METHOD* wire_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "link");
      require(made != nullptr && BIO_meth_set_write_ex(made, write) == 1 &&
              BIO_meth_set_read_ex(made, read) == 1 && BIO_meth_set_ctrl(made, control) == 1);
      return made;
    }();
    return method;
  }

  static SSL_CTX* context() {
    static SSL_CTX* const shared = [] {
      require(OPENSSL_init_ssl(kStartOptions, nullptr) == 1);
      SSL_CTX* const made = SSL_CTX_new(TLS_method());
      require(made != nullptr && SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) == 1 &&
              SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") == 1 &&
              SSL_CTX_set1_groups_list(made, "X25519") == 1 &&
              SSL_CTX_set_num_tickets(made, 0) == 1 &&
              SSL_CTX_set_block_padding(made, kPaddingBlock) == 1);
      SSL_CTX_clear_options(made, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
      SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
      // A tracker has thousands of idle links, which then hold no buffers.
      SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS);
      SSL_CTX_set_read_ahead(made, 1);
      SSL_CTX_set_default_read_buffer_len(made, kBatchBytes + kRecordBytes);
      SSL_CTX_set_msg_callback(made, check_length);
      SSL_CTX_set_psk_client_callback(made, offer_key);
      SSL_CTX_set_psk_server_callback(made, give_key);
      return made;
    }();
    return shared;
  }

  LinkKey key_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
  std::uint64_t records_ = 0;  // that it has sealed
  bool is_starved_ = false;
  bool has_bad_length_ = false;
};

}  // namespace

std::unique_ptr<RecordLink> tls_link(std::unique_ptr<Link> wire, const LinkKey& key, Side side) {
  return std::make_unique<TlsLink>(std::move(wire), key, side);
}

}  // namespace treering
