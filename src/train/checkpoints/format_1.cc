// A file has the magic, the format as a uint32, the run, and a checksum of all before it. The run's
// numbers have no tags, so the order and the types in which they are read here are the format.

#include "train/checkpoints/format_1.h"

#include "base/hash.h"
#include "base/serial.h"
#include "base/text.h"
#include "train/checkpoints/checkpoint_check.h"
#include "train/checkpoints/segment.h"

namespace treering {
namespace {

class Reader : public serial::Reader {
 public:
  using serial::Reader::Reader;

  SavedRun run() {
    RunHeader header{.identity = list(&Reader::setting),
                     .plan = {.totals = list(&Reader::set_totals),
                              .base_score = next<std::vector<float>>(),
                              .layout = {.columns = list(&Reader::column),
                                         .dense_columns = uint32(),
                                         .slots = uint32(),
                                         .cuts = next<std::vector<float>>()}}};
    list(&Reader::uint32);  // never used
    return {
        .header = std::move(header), .records = list(&Reader::round), .may_have_run_away = true};
  }

 private:
  std::uint32_t uint32() { return next<std::uint32_t>(); }

  template <class Item>
  std::vector<Item> list(Item (Reader::*read)()) {
    std::vector<Item> items;
    for (auto count = next<std::uint64_t>(); count > 0; --count) items.push_back((this->*read)());
    return items;
  }

  Setting setting() {
    Setting read{.name = next<std::string>(), .value = next<std::string>()};
    if (read.name == "--init-model with sha256") read.name = kStartModelSetting;
    return read;
  }

  SetTotals set_totals() {
    return {
        .rows = next<std::uint64_t>(), .weight = next<double>(), .weight_scale = next<double>()};
  }

  Column column() {
    return {.feature = uint32(),
            .bins = uint32(),
            .first_slot = uint32(),
            .first_cut = uint32(),
            .categorical = next<bool>(),
            .has_missing = next<bool>(),
            .bounded = next<bool>()};
  }

  Node node() {
    return {.left = uint32(),
            .right = uint32(),
            .feature = uint32(),
            .value = next<float>(),
            .default_left = next<bool>(),
            .categorical = next<bool>(),
            .first_category = uint32(),
            .category_count = uint32(),
            .gain = next<float>(),
            .cover = next<float>(),
            .weight = next<float>()};
  }

  Tree tree() {
    return {.output = uint32(), .nodes = list(&Reader::node), .categories = list(&Reader::uint32)};
  }

  RoundRecord round() {
    return {.trees = list(&Reader::tree), .scores = next<std::vector<double>>()};
  }
};

}  // namespace

std::optional<std::size_t> rounds_in_format_1_name(std::string_view name) {
  const std::size_t start = name.find('-') + 1;
  const auto rounds = parse_as<std::size_t>(name.substr(start, name.find('.') - start));
  return rounds && name == fmt::format("round-{:06}.checkpoint", *rounds) ? rounds : std::nullopt;
}

std::optional<SavedRun> migrate_format_1(std::string_view file) {
  constexpr std::size_t kChecksumSize = sizeof(std::uint64_t);
  if (!file.starts_with(kCheckpointMagic) || file.size() < kCheckpointMagic.size() + kChecksumSize)
    return std::nullopt;
  const auto bytes = std::as_bytes(std::span(file));
  const auto content = bytes.first(bytes.size() - kChecksumSize);
  if (decode<std::uint64_t>(bytes.last(kChecksumSize)) != checksum(content)) return std::nullopt;
  SavedRun saved;
  try {
    Reader reader(content.subspan(kCheckpointMagic.size()));
    if (reader.next<std::uint32_t>() != 1) return std::nullopt;
    saved = reader.run();
    reader.check_used_up();
  } catch (const Error&) {
    refuse("its counts do not match its length");
  }
  check_saved_run(saved);
  return saved;
}

}  // namespace treering
