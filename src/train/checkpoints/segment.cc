#include "train/checkpoints/segment.h"

#include "base/hash.h"
#include "base/text.h"
#include "train/checkpoints/tagged_fields.h"

namespace treering {
namespace {

constexpr std::uint32_t kFormat = 2;
constexpr std::size_t kWord = sizeof(std::uint64_t);
// The magic and the format, then the first round, the digest before it and a checksum of these.
constexpr std::size_t kPreambleSize = kCheckpointMagic.size() + sizeof(kFormat) + 3 * kWord;
// Each round is preceded by its length and by the digest that includes it.
constexpr std::size_t kFrameSize = 2 * kWord;

std::uint64_t digest_of(std::string_view bytes, std::uint64_t before = 0) {
  return checksum(std::as_bytes(std::span(bytes)), before);
}

std::string name_of(Range rounds, std::uint64_t digest) {
  return fmt::format("rounds-{:06}-{:06}-{:016x}.checkpoint", rounds.begin, rounds.end, digest);
}

}  // namespace

std::optional<Range> rounds_in_segment_name(std::string_view name) {
  const auto parts = split(name, '-');
  if (parts.size() != 4 || parts[0] != "rounds" || parts[3].size() != 27 ||
      !name.ends_with(".checkpoint"))
    return std::nullopt;
  const auto begin = parse_as<std::size_t>(parts[1]);
  const auto end = parse_as<std::size_t>(parts[2]);
  if (!begin || !end || *begin >= *end) return std::nullopt;
  return Range{*begin, *end};
}

void RoundLog::set(std::size_t index, std::string round) {
  if (index < size() && rounds_[index] == round) return;
  rounds_.resize(index);
  digests_.resize(index + 1);
  sizes_.resize(index + 1);
  digests_.push_back(digest_of(round, digests_.back()));
  sizes_.push_back(sizes_.back() + kFrameSize + round.size());
  rounds_.push_back(std::move(round));
}

std::string RoundLog::segment_name(Range rounds) const {
  return name_of(rounds, digests_[rounds.end]);
}

std::uint64_t RoundLog::segment_size(Range rounds) const {
  return kPreambleSize + sizes_[rounds.end] - sizes_[rounds.begin];
}

std::string RoundLog::segment(Range rounds) const {
  std::string file(kCheckpointMagic);
  file.reserve(segment_size(rounds));
  put_number(file, kFormat);
  put_number<std::uint64_t>(file, rounds.begin);
  put_number(file, digests_[rounds.begin]);
  put_number(file, digest_of(file));
  for (std::size_t index = rounds.begin; index < rounds.end; ++index) {
    put_number<std::uint64_t>(file, rounds_[index].size());
    put_number(file, digests_[index + 1]);
    file += rounds_[index];
  }
  return file;
}

bool RoundLog::read_segment(std::string_view name, std::string_view file, const std::string& path) {
  if (file.size() < kPreambleSize || !file.starts_with(kCheckpointMagic)) return false;
  std::string_view rest = file.substr(kCheckpointMagic.size());
  const auto format = take_number<std::uint32_t>(rest);
  const auto first = take_number<std::uint64_t>(rest);
  auto digest = take_number<std::uint64_t>(rest);
  if (take_number<std::uint64_t>(rest) != digest_of(file.substr(0, kPreambleSize - kWord)))
    return false;
  if (format != kFormat) {
    refuse(
        "{} has checkpoint format {}, and this treering reads formats up to {}\n  next: use the "
        "treering that wrote it, or a later one",
        path, format, kFormat);
  }
  std::size_t index = first;
  for (; rest.size() >= kFrameSize; ++index) {
    const auto length = take_number<std::uint64_t>(rest);
    const auto next_digest = take_number<std::uint64_t>(rest);
    const std::string_view round = rest.substr(0, length);
    if (round.size() != length || digest_of(round, digest) != next_digest) return false;
    if (index == size() && digest == digests_.back()) set(index, std::string(round));
    digest = next_digest;
    rest.remove_prefix(length);
  }
  return rest.empty() && name == name_of({first, index}, digest);
}

}  // namespace treering
