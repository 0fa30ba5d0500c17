#include "base/encoding.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace treering {
namespace {

// The validator skips ASCII 16 bytes at a time, so each alignment is a case of its own.
TEST(Encoding, FindsAWrongSequenceAtEveryPlace) {
  for (const std::string filler : {"a", "é", "東", "😀"}) {
    for (std::string before; before.size() < 100; before += filler) {
      std::string text = before + "é😀";
      ASSERT_TRUE(is_utf8(text + std::string(20, 'a') + "東"));
      // In the last, only ASCII lies between the two halves of a character.
      for (const char* wrong : {"\x80", "\xC3", "\xE0\x9F\x80", "\xED\xA0\x80", "\xF0\x9F\x98",
                                "\xF4\x90\x80\x80", "\xFF", "\xC3                        \xA9"}) {
        ASSERT_EQ(utf8_prefix(text + wrong), text.size());
        ASSERT_EQ(utf8_prefix(text + wrong + "and more text"), text.size());
      }
    }
  }
}

TEST(Encoding, AWrongByteLeavesLaterCharactersPrintable) {
  EXPECT_EQ(printable("\xC3 é😀東\xF0\x9F\xC2\x85é"), "\\xc3 é😀東\\xf0\\x9f\\xc2\\x85é");
  EXPECT_EQ(without_escapes("caf\xE9\x9B\r"), "caf\xE9\\x9b\r");
}

}  // namespace
}  // namespace treering
