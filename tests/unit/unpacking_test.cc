// Compressed text by each codec, with and without a scratch disk. The oracle is the text itself.

#include <zlib.h>
#include <zstd.h>

#include <random>

#include "io/decoded_text.h"
#include "support.h"
#include "treering/error.h"

namespace treering {
namespace {

std::string random_text(std::mt19937& random, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += std::to_string(random() % 1000) + ",";
  return text;
}

// The header has every optional field.
std::string gzip(std::string text, int level) {
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string name = "a name.csv";
  gz_header header{};
  header.extra = header.name = header.comment = reinterpret_cast<Bytef*>(name.data());
  header.extra_len = 5;
  header.hcrc = 1;
  deflateSetHeader(&stream, &header);
  std::string packed(deflateBound(&stream, text.size()) + 100, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string zstd(std::string text, int level) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), level));
  return packed;
}

std::unique_ptr<Decoder> blocks_of(std::string_view bytes, std::size_t longest) {
  return file_blocks([=](std::uint64_t offset, std::span<char> out) {
    return bytes.copy(out.data(), std::min(out.size(), longest), offset);
  });
}

std::string unpacked(std::string_view packed, std::unique_ptr<Codec> codec, std::size_t longest) {
  const auto decoder = unpack(blocks_of(packed, longest), std::move(codec), "the file");
  std::string text;
  for (std::string block; !(block = decoder->next()).empty();) text += block;
  return text;
}

struct Format {
  std::string (*pack)(std::string, int);
  std::unique_ptr<Codec> (*codec)();
};

class Codecs : public testing::TestWithParam<Format> {};
INSTANTIATE_TEST_SUITE_P(All, Codecs,
                         testing::Values(Format{gzip, isal_codec}, Format{gzip, zlib_codec},
                                         Format{zstd, zstd_codec}),
                         [](const auto& format) { return std::to_string(format.index); });

TEST_P(Codecs, UnpackMembersThatArriveInBlocksOfAnySize) {
  ASSERT_NE(GetParam().codec(), nullptr);
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::string text;
    std::string packed;
    for (unsigned member = 0; member <= seed % 4; ++member) {
      const std::string part = random_text(random, random() % (seed % 10 == 0 ? 400'000 : 200));
      text += part;
      packed += GetParam().pack(part, static_cast<int>(random() % 4));
      packed.append(random() % 3, '\0');
    }
    const std::size_t longest = seed % 3 == 0 ? 1U << 15 : 1 + seed / 2;
    ASSERT_TRUE(unpacked(packed, GetParam().codec(), longest) == text) << "seed " << seed;
  }
}

TEST_P(Codecs, RefuseAFileThatIsCutAnywhereOrHasJunkAfterIt) {
  const std::string packed = GetParam().pack("some text, and some text again", 6);
  for (std::size_t size = 1; size < packed.size(); ++size)
    EXPECT_THROW(unpacked(packed.substr(0, size), GetParam().codec(), 99), InputError) << size;
  for (const char* junk : {"x", "some longer junk at the end"})
    EXPECT_THROW(unpacked(packed + junk, GetParam().codec(), 99), InputError);
}

class Decoding : public testing::Test {
 protected:
  // Unlike /tmp, /var/tmp is on a disk.
  void spool_in(const std::string& folder) {
    const auto open = [this] {
      ++passes_;
      return blocks_of(text_, 30'000);
    };
    decoded_ = std::make_unique<DecodedText>(open, "the file", folder);
  }

  void expect_text(Range range) {
    Buffer<char> out;
    decoded_->append(range.begin, range.size(), out);
    ASSERT_TRUE(std::string_view(out.data(), out.size()) ==
                std::string_view(text_).substr(std::min(range.begin, text_.size()), range.size()));
  }

  // As the parser reads: each chunk reaches back into the one before.
  void read_in_chunks() {
    for (std::size_t at = 300'000; at < text_.size() + 900'000; at += 700'001)
      expect_text({at - 300'000, at + 700'001});
  }

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  std::string text_ = random_text(random_, 5'000'000);
  int passes_ = 0;
  std::unique_ptr<DecodedText> decoded_;
};

TEST_F(Decoding, TakesOnePassWithAScratchDisk) {
  spool_in("/var/tmp");
  expect_text({0, 100});
  EXPECT_EQ(decoded_->size({0, SIZE_MAX}), text_.size());
  read_in_chunks();
  read_in_chunks();
  EXPECT_EQ(passes_, 1);
}

TEST_F(Decoding, TakesTwoPassesWithoutOne) {
  spool_in("/no/such/folder");
  EXPECT_EQ(decoded_->size({0, SIZE_MAX}), text_.size());
  read_in_chunks();
  EXPECT_EQ(passes_, 2);
}

TEST_F(Decoding, GivesAlsoTheTextThatWasNotExpected) {
  spool_in("/var/tmp");
  EXPECT_EQ(decoded_->size({2'000'000, 3'000'000}), text_.size());
  expect_text({2'100'000, 2'900'000});
  EXPECT_EQ(passes_, 1);
  for (int i = 0; i < 50; ++i) {
    const std::size_t begin = random_() % (text_.size() + 1000);
    expect_text({begin, begin + random_() % 400'000});
  }
}

TEST_F(Decoding, RefusesATextWhoseLengthChanges) {
  spool_in("/no/such/folder");
  decoded_->size({0, SIZE_MAX});
  text_.resize(1000);
  EXPECT_THROW(expect_text({0, 2000}), InputError);
}

}  // namespace
}  // namespace treering
