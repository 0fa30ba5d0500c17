#include "gpu/placement.h"

#include "support.h"

namespace treering::gpu {
namespace {

using Numbers = std::vector<std::vector<int>>;

// A worker that sees the GPUs with these letters for UUIDs.
GpuWish wish(std::int32_t count, std::string_view sees = "abcd", const std::string& host = "h") {
  GpuWish made{host, {.wanted = true, .count = count}};
  for (const char uuid : sees)
    made.visible.push_back({static_cast<int>(made.visible.size()), {uuid}, "GPU"});
  return made;
}

GpuWish from(std::int32_t first, GpuWish made) {
  made.request.first = first;
  return made;
}

Numbers place(const std::vector<GpuWish>& wishes) {
  Numbers numbers;
  for (const auto& gpus : place_gpus(wishes)) {
    numbers.emplace_back();
    for (const GpuInfo& gpu : gpus) numbers.back().push_back(gpu.number);
  }
  return numbers;
}

TEST(Placement, GivesWorkersOnOneHostDifferentGpus) {
  EXPECT_EQ(place({wish(1), wish(0, ""), wish(3)}), (Numbers{{0}, {}, {1, 2, 3}}));
  EXPECT_EQ(place({wish(2), wish(2, "abcd", "other"), wish(2)}), (Numbers{{0, 1}, {0, 1}, {2, 3}}));
}

TEST(Placement, KnowsAGpuThatWorkersNumberDifferently) {
  EXPECT_EQ(place({wish(1, "ab"), wish(1, "ba"), wish(1, "ac")}), (Numbers{{0}, {0}, {1}}));
}

TEST(Placement, ServesAWorkerWithLittleChoiceFirst) {
  EXPECT_EQ(place({wish(1, "ab"), wish(1, "a")}), (Numbers{{1}, {0}}));
}

TEST(Placement, SharesEvenlyWhenThereAreTooFew) {
  EXPECT_EQ(place({wish(1, "ab"), wish(1, "ab"), wish(1, "ab"), wish(1, "ab")}),
            (Numbers{{0}, {1}, {0}, {1}}));
}

TEST(Placement, DividesAllGpusAmongThoseWhoWantAll) {
  constexpr std::int32_t kAll = GpuRequest::kAll;
  EXPECT_EQ(place({wish(kAll), wish(kAll)}), (Numbers{{0, 1}, {2, 3}}));
  EXPECT_EQ(place({wish(kAll, "ab"), wish(kAll, "cd")}), (Numbers{{0, 1}, {0, 1}}));
  EXPECT_EQ(place({wish(kAll, "a"), wish(kAll, "a")}), (Numbers{{0}, {0}}));
  EXPECT_EQ(place({from(2, wish(kAll))}), (Numbers{{2, 3}}));
}

TEST(Placement, LeavesNamedAndHeldGpusToTheirWorkers) {
  EXPECT_EQ(place({wish(2), from(0, wish(2))}), (Numbers{{2, 3}, {0, 1}}));
  GpuWish survivor = wish(1);
  survivor.held = {survivor.visible[0]};
  EXPECT_EQ(place({wish(1), survivor}), (Numbers{{1}, {0}}));
}

TEST(Placement, RefusesGpusThatAreNotThere) {
  const auto refusal = [](const GpuWish& wrong) {
    return message_of<InputError>([&] { check_wish(wrong, false); });
  };
  EXPECT_TRUE(mentions(refusal(from(4, wish(1))), {"no cuda:4", "4 usable GPUs"}));
  EXPECT_TRUE(mentions(refusal(wish(5)), {"asks for 5 GPUs"}));
  EXPECT_TRUE(mentions(refusal(from(3, wish(2))), {"2 GPUs from cuda:3 on"}));
  EXPECT_NO_THROW(check_wish(wish(5), true));
}

}  // namespace
}  // namespace treering::gpu
