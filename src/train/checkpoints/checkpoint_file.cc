#include "train/checkpoints/checkpoint_file.h"

#include "base/hash.h"
#include "train/checkpoints/checkpoint_check.h"

namespace treering {
namespace {

constexpr std::string_view kMagic = "treering checkpoint\n";
constexpr std::uint32_t kFormat = 1;

struct StoredRound {
  std::vector<Tree> trees;
  std::vector<double> scores;

  auto fields() { return std::tie(trees, scores); }
};

struct StoredRun {
  RunHeader header;
  std::vector<StoredRound> rounds;

  auto fields() { return std::tie(header.identity, header.plan, rounds); }
};

template <class T>
void append(std::string& text, const T& value) {
  const Bytes bytes = encode(value);
  text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace

CheckpointEncoder::CheckpointEncoder(const std::vector<Setting>& identity, const TrainingPlan& plan)
    : head_(kMagic) {
  append(head_, kFormat);
  append(head_, identity);
  append(head_, plan);
}

void CheckpointEncoder::add(const RoundRecord& record) {
  append(records_, record.trees);
  append(records_, record.scores);
  ++rounds_;
}

std::string CheckpointEncoder::file() const {
  std::string text;
  text.reserve(head_.size() + records_.size() + 2 * sizeof(std::uint64_t));
  text += head_;
  append(text, rounds_);
  text += records_;
  append(text, checksum(std::as_bytes(std::span(text))));
  return text;
}

void refuse_checkpoint(const std::string& path, std::string_view problem) {
  refuse("{} is damaged: {}\n  next: remove it, to resume from the one before", path, problem);
}

std::optional<SavedRun> parse_checkpoint(std::string_view file, const std::string& path) {
  constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);
  if (!file.starts_with(kMagic) || file.size() < kMagic.size() + sizeof(kFormat) + kChecksumBytes) {
    return std::nullopt;
  }
  const auto bytes = std::as_bytes(std::span(file));
  const auto content = bytes.first(bytes.size() - kChecksumBytes);
  if (decode<std::uint64_t>(bytes.last(kChecksumBytes)) != checksum(content)) return std::nullopt;
  const auto format = decode<std::uint32_t>(content.subspan(kMagic.size(), sizeof(kFormat)));
  if (format != kFormat) {
    refuse(
        "{} has checkpoint format {}, and this treering reads format {}\n  next: use the treering "
        "that wrote it, or a later one",
        path, format, kFormat);
  }
  try {
    auto stored = decode<StoredRun>(content.subspan(kMagic.size() + sizeof(kFormat)));
    SavedRun saved{std::move(stored.header)};
    for (StoredRound& round : stored.rounds)
      saved.records.push_back({std::move(round.trees), std::move(round.scores)});
    check_saved_run(saved);
    return saved;
  } catch (const InputError& error) {
    refuse_checkpoint(path, error.what());
  } catch (const Error&) {
    refuse_checkpoint(path, "its counts do not match its length");
  }
}

}  // namespace treering
