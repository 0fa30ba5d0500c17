#include "cpu/bin_pages.h"

#include <algorithm>
#include <utility>

namespace treering {
namespace {

constexpr std::size_t kPagesAhead = 2;

}  // namespace

BinPages::BinPages(const BinLayout& its_layout, const Dataset& data, ThreadPool& pool,
                   const Paging& paging)
    : Binned(its_layout), is_whole_(paging.pages.empty()) {
  if (is_whole_) {
    pages_.push_back(
        {{0, data.rows()}, std::make_unique<BinnedMatrix>(data, layout, pool, paging.spare_bytes)});
    resident_bytes_ = pages_[0].matrix->bytes();
  }
  for (const Range rows : paging.pages) {
    auto matrix = std::make_unique<BinnedMatrix>(data, rows, layout, pool);
    Page& page = pages_.emplace_back(Page{rows});
    // Resident pages lie evenly among the others, so that the disk works while they are in use.
    if (resident_bytes_ + matrix->bytes() <=
        paging.resident_bytes / paging.pages.size() * pages_.size()) {
      resident_bytes_ += matrix->bytes();
      page.matrix = std::move(matrix);
      continue;
    }
    largest_stored_page_ = std::max(largest_stored_page_, matrix->bytes());
    page.extents = matrix->save(file_ ? *file_ : file_.emplace(paging.folder));
    stored_.push_back(pages_.size() - 1);
  }
}

void BinPages::for_each(BinnedMatrix& buffer, ThreadPool& pool,
                        const std::function<void(std::size_t, const BinnedMatrix&)>& visit) const {
  std::size_t loaded = 0;
  for (std::size_t index = 0; index < pages_.size(); ++index) {
    const Page& page = pages_[index];
    if (!page.matrix) {
      // The last pages of a pass ask for the first ones of the next.
      const std::size_t ahead = stored_[(loaded++ + kPagesAhead) % stored_.size()];
      file_.value().read_ahead(pages_[ahead].extents, pool);
      buffer.load(file_.value(), page.extents, pool);
    }
    visit(index, page.matrix ? *page.matrix : buffer);
  }
}

std::vector<HostBins> BinPages::views(const std::shared_ptr<const BinPages>& bins) {
  std::vector<HostBins> all;
  for (const Page& page : bins->pages_) {
    const auto load = [bins, &page] {
      if (page.matrix) return page.matrix->view(bins);
      const auto matrix = std::make_shared<BinnedMatrix>(bins->layout);
      ThreadPool pool(1);
      matrix->load(bins->file_.value(), page.extents, pool);
      return matrix->view(matrix);
    };
    all.push_back(bins->is_whole_ ? load() : HostBins{.rows = page.rows.size(), .load = load});
  }
  return all;
}

}  // namespace treering
