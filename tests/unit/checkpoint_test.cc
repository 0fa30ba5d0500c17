#include "base/hash.h"
#include "support.h"
#include "train/checkpoints/checkpoint_file.h"

namespace treering {
namespace {

std::string small_file() {
  CheckpointEncoder encoder({{"eta", "0.3"}}, {.base_score = {0.5F}});
  encoder.add({{Tree{.nodes = {Node{.value = 2}}}}, {0.25}});
  return encoder.file();
}

TEST(CheckpointFile, IsTornIfItIsCutOrChangedAnywhere) {
  const std::string file = small_file();
  EXPECT_EQ(parse_checkpoint(file, "").value().records.at(0).trees.at(0).nodes.at(0).value, 2);
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_FALSE(parse_checkpoint(changed, ""));
    EXPECT_FALSE(parse_checkpoint(file.substr(0, at), ""));
  }
}

TEST(CheckpointFile, OfALaterFormatIsRefusedAndNotTakenForTorn) {
  std::string file = small_file();
  file.resize(file.size() - sizeof(std::uint64_t));
  file[file.find('\n') + 1] = 2;
  const std::uint64_t sum = checksum(std::as_bytes(std::span(file)));
  file.append(reinterpret_cast<const char*>(&sum), sizeof(sum));
  EXPECT_TRUE(mentions(message_of<InputError>([&] { parse_checkpoint(file, "a"); }), {"format 2"}));
}

}  // namespace
}  // namespace treering
