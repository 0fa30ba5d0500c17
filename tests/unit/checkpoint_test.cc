#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <map>
#include <random>

#include "base/hash.h"
#include "support.h"
#include "train/checkpoints/checkpoint_files.h"
#include "train/checkpoints/checkpoint_folder.h"
#include "train/checkpoints/round_schema.h"
#include "train/checkpoints/tagged_fields.h"

namespace treering {
namespace {

RunHeader header() { return {.identity = {{"eta", "0.1"}}, .plan = {.base_score = {0.5F}}}; }

std::vector<RoundRecord> records(std::size_t count, float first_leaf = 0) {
  std::vector<RoundRecord> made(count);
  for (std::size_t i = 0; i < count; ++i)
    made[i] = {{Tree{.nodes = {Node{.value = first_leaf + static_cast<float>(i)}}}}, {0.25}};
  return made;
}

std::string encoded(std::size_t index, float first_leaf = 0) {
  return encode_round(header(), records(index + 1, first_leaf), index);
}

struct Bucket {
  std::map<std::string, std::string> files;
  std::size_t bytes_written = 0;
  std::function<void()> before_write = [] {};
};

class BucketStorage final : public Storage {
 public:
  explicit BucketStorage(std::shared_ptr<Bucket> bucket) : bucket_(std::move(bucket)) {}

  void claim(std::uint64_t /*job*/) override {}
  std::vector<StoredFile> list() override {
    std::vector<StoredFile> found;
    found.reserve(bucket_->files.size());
    for (const auto& [name, bytes] : bucket_->files) found.push_back({name, bytes.size()});
    return found;
  }
  std::string read(const std::string& name) override { return bucket_->files.at(name); }
  void write(const std::string& name, std::string_view bytes) override {
    bucket_->before_write();
    bucket_->files[name] = bytes;
    bucket_->bytes_written += bytes.size();
  }
  void remove(const std::string& name) override { bucket_->files.erase(name); }
  std::string name() const override { return "bucket"; }
  std::string path_of(const std::string& name) const override { return name; }

 private:
  std::shared_ptr<Bucket> bucket_;
};

// One worker that has just started.
struct Worker {
  explicit Worker(const std::shared_ptr<Bucket>& bucket) : storage(bucket) {
    const auto saved = files.load(
        header().identity, [&](const auto& /*topic*/, const auto& text) { warnings += text; });
    if (saved) found = saved->records;
  }

  void save_up_to(std::size_t rounds, float first_leaf = 0) {
    for (; added < rounds; ++added) files.add(encoded(added, first_leaf));
    files.save();
  }

  BucketStorage storage;
  CheckpointFiles files{storage};
  std::string warnings;
  std::vector<RoundRecord> found;
  std::size_t added = 0;
};

std::shared_ptr<Bucket> saved_at(const std::vector<std::size_t>& rounds) {
  auto bucket = std::make_shared<Bucket>();
  Worker worker(bucket);
  for (const std::size_t count : rounds) worker.save_up_to(count);
  return bucket;
}

void expect_whole(const std::shared_ptr<Bucket>& bucket, std::size_t rounds, float first_leaf = 0) {
  const Worker worker(bucket);
  EXPECT_EQ(worker.warnings, "");
  EXPECT_EQ(encode(worker.found), encode(records(rounds, first_leaf)));
}

TEST(RoundSchema, KeepsCustomNamesAndChangedParameters) {
  RunHeader given = header();
  given.custom_names = {"mine", ""};
  std::vector<RoundRecord> rounds = records(2);
  rounds[1].changed_params = {{"eta", "0.2"}, {"max_depth", "3"}};
  const SavedRun saved =
      decode_rounds(std::vector{encode_round(given, rounds, 0), encode_round(given, rounds, 1)});
  EXPECT_EQ(saved.header.custom_names, given.custom_names);
  EXPECT_EQ(encode(saved.records), encode(rounds));
}

TEST(RoundSchema, SkipsUnknownTagsAndRefusesMissingOnes) {
  TaggedWriter later;
  later.numbers(Tag<char>{999}, std::string("from a later release"));
  const std::string unknown = later.take();
  const SavedRun saved = decode_rounds(std::vector{unknown + encoded(0), encoded(1) + unknown});
  EXPECT_EQ(encode(saved.records), encode(records(2)));
  EXPECT_THROW(decode_rounds(std::vector{encoded(0), unknown}), InputError);
}

TEST(Segment, LosesOnlyTheRoundsFromACutOrAChangedByteOn) {
  RoundLog log;
  for (std::size_t i = 0; i < 3; ++i) log.set(i, encoded(i));
  const std::string file = log.segment({0, 3});
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::size_t whole = 0;
    while (log.segment_size({0, whole + 1}) <= at) ++whole;
    std::string changed = file;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, file.substr(0, at)}) {
      RoundLog read;
      EXPECT_FALSE(read.read_segment(log.segment_name({0, 3}), damaged, ""));
      EXPECT_EQ(read.size(), whole);
    }
  }
}

TEST(Segment, OfALaterFormatIsRefusedAndNotTakenForTorn) {
  std::string file(kCheckpointMagic);
  put_number<std::uint32_t>(file, 3);
  file.append(16, '\0');
  put_number(file, checksum(std::as_bytes(std::span(file))));
  EXPECT_TRUE(mentions(message_of<InputError>([&] { RoundLog().read_segment("", file, "a"); }),
                       {"format 3"}));
}

TEST(CheckpointFiles, ALongRunWritesEachRoundAtMostTwiceAndLeavesFewFiles) {
  constexpr std::size_t kRounds = 640;
  const auto bucket = std::make_shared<Bucket>();
  Worker worker(bucket);
  for (std::size_t rounds = 1; rounds <= kRounds; ++rounds) worker.save_up_to(rounds);
  EXPECT_EQ(bucket->files.size(), 10);
  EXPECT_LT(bucket->bytes_written, saved_at({kRounds})->bytes_written * 5 / 2);
  expect_whole(bucket, kRounds);
}

TEST(CheckpointFiles, ARunWithFewerRoundsChangesNothing) {
  const auto bucket = saved_at({5, 9});
  const auto before = bucket->files;
  Worker(bucket).save_up_to(2);
  EXPECT_EQ(bucket->files, before);
}

TEST(CheckpointFiles, DamageInTheMiddleCostsTheLaterRoundsAndIsRepaired) {
  for (const bool is_removed : {false, true}) {
    for (const std::size_t next_save : {7UL, 8UL, 20UL}) {
      const auto bucket = saved_at({4, 8, 12});
      const auto middle = std::next(bucket->files.begin());
      middle->second.back() ^= 1;
      if (is_removed) bucket->files.erase(middle);
      Worker worker(bucket);
      EXPECT_EQ(worker.found.size(), is_removed ? 4 : 7);
      EXPECT_TRUE(mentions(worker.warnings, {is_removed ? "is missing" : "is torn",
                                             is_removed ? "4 rounds" : "7 rounds"}));
      worker.save_up_to(next_save);
      // The last segment is sound, and joins up again if the gap is filled exactly.
      EXPECT_GE(Worker(bucket).found.size(), next_save);
      worker.save_up_to(21);
      expect_whole(bucket, 21);
    }
  }
}

TEST(CheckpointFiles, SegmentsOfAnotherRunAreNeverJoinedOn) {
  const auto bucket = saved_at({4});
  const auto other = std::make_shared<Bucket>();
  Worker stranger(other);
  for (const std::size_t rounds : {4UL, 8UL}) stranger.save_up_to(rounds, 100);
  bucket->files.insert(*other->files.rbegin());
  expect_whole(bucket, 4);
}

TEST(CheckpointFiles, RoundsThatAreTrainedAgainReplaceTheOldOnes) {
  const auto bucket = saved_at({4, 8});
  Worker(bucket).save_up_to(3, 100);
  expect_whole(bucket, 3, 100);
}

TEST(CheckpointFiles, AWorkerFillsInWhatAnotherLeftShortOrAUserRemoved) {
  const auto bucket = std::make_shared<Bucket>();
  Worker leader(bucket);
  Worker successor(bucket);
  leader.save_up_to(4);
  leader.save_up_to(8);
  bucket->files.rbegin()->second.resize(70);
  successor.save_up_to(9);
  expect_whole(bucket, 9);
  bucket->files.erase(bucket->files.begin());
  successor.save_up_to(10);
  expect_whole(bucket, 10);
}

TEST(CheckpointFiles, WorkersThatSaveAtOnceLoseNoRound) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a test is seeded
  const auto bucket = std::make_shared<Bucket>();
  std::array<Worker, 2> workers = {Worker(bucket), Worker(bucket)};
  for (std::size_t rounds = 3; rounds < 450; rounds += 3) {
    const std::size_t first = random() % 2;
    const std::array<std::size_t, 2> ends = {rounds - random() % 2, rounds - random() % 2};
    bool interrupted = false;
    bucket->before_write = [&] {
      if (!std::exchange(interrupted, true)) workers[1 - first].save_up_to(ends[1]);
    };
    workers[first].save_up_to(ends[0]);
    ASSERT_EQ(Worker(bucket).found.size(), std::max(ends[0], ends[1]));
  }
}

TEST(CheckpointStore, AFailedSaveWarnsAndTheNextHasItsRounds) {
  const auto bucket = std::make_shared<Bucket>();
  bucket->before_write = [] { fail("No space left"); };
  std::string warnings;
  CheckpointStore store(std::make_unique<BucketStorage>(bucket), Seconds(600),
                        [&](const auto& /*topic*/, const auto& text) { warnings += text; });
  store.append(header(), records(2), false);
  store.flush();
  EXPECT_TRUE(mentions(warnings, {"No space left"}));
  bucket->before_write = [] {};
  store.append(header(), records(3), false);
  store.flush();
  expect_whole(bucket, 3);
}

TEST(CheckpointStore, AStorageThatHangsHoldsUpNeitherTheRoundsNorTheEnd) {
  const auto bucket = std::make_shared<Bucket>();
  const auto entered = std::make_shared<std::promise<void>>();
  std::future<void> is_hanging = entered->get_future();
  std::promise<void> release;
  bucket->before_write = [entered, released = release.get_future().share()] {
    entered->set_value();
    released.wait();
  };
  std::string warnings;
  {
    CheckpointStore store(std::make_unique<BucketStorage>(bucket), Seconds(0.01),
                          [&](const auto& /*topic*/, const auto& text) { warnings += text; });
    const std::vector<RoundRecord> rounds = records(100);
    store.append(header(), std::span(rounds).first(1), true);
    is_hanging.wait();
    for (std::size_t count = 2; count <= rounds.size(); ++count)
      store.append(header(), std::span(rounds).first(count), true);
    store.claim(1);
    store.flush();
  }
  EXPECT_TRUE(mentions(warnings, {"has not been written to bucket"}));
  release.set_value();
}

TEST(CheckpointFolder, IsFreeAfterItsJobThoughAForkedChildLivesOn) {
  const TemporaryFolder folder;
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe(pipe.data()), 0);
  pid_t child = 0;
  {
    CheckpointFolder first(folder.path(), nullptr);
    first.claim(1);
    if (child = ::fork(); child == 0) {
      ::close(pipe[1]);
      char byte = 0;
      ::_exit(static_cast<int>(::read(pipe[0], &byte, 1)));
    }
  }
  EXPECT_NO_THROW(CheckpointFolder(folder.path(), nullptr).claim(2));
  for (const int end : pipe) ::close(end);
  ::waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace treering
