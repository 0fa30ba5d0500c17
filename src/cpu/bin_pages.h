#pragma once

// A worker's training rows as bins. If they fit in memory, they are one BinnedMatrix. Otherwise
// they are divided into pages of consecutive rows, each a BinnedMatrix of its own. As many pages as
// fit stay in memory, and the others are read from a scratch file in every pass.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binning/bin_cache.h"
#include "cpu/binned_matrix.h"
#include "cpu/page_file.h"

namespace treering {

struct Paging {
  std::vector<Range> pages;          // their rows; empty if the bins are one matrix
  std::uint64_t resident_bytes = 0;  // for the pages that stay in memory
  std::string folder;
  std::size_t spare_bytes = BinnedMatrix::kSpareBytes;  // if the bins are one matrix
};

// It has its own copy of the layout, so that it can outlive the trainer. Several trainings may
// read it at once.
class BinPages final : public KeptBins::Binned {
 public:
  BinPages(const BinLayout& its_layout, const Dataset& data, ThreadPool& pool,
           const Paging& paging);

  std::size_t size() const { return pages_.size(); }
  Range rows(std::size_t page) const { return pages_[page].rows; }
  std::size_t rows() const { return pages_.back().rows.end; }

  // Null if the bins are divided into pages.
  const BinnedMatrix* whole() const { return is_whole_ ? pages_[0].matrix.get() : nullptr; }

  std::uint64_t resident_bytes() const { return resident_bytes_; }
  std::uint64_t stored_bytes() const { return file_ ? file_->size() : 0; }
  std::uint64_t largest_stored_page() const { return largest_stored_page_; }

  // One pass. Calls `visit(page, matrix)` for each page in order, while the kernel reads the next
  // ones ahead. Stored pages are read into `buffer`.
  void for_each(BinnedMatrix& buffer, ThreadPool& pool,
                const std::function<void(std::size_t, const BinnedMatrix&)>& visit) const;

  // See Device::training_bins.
  static std::vector<HostBins> views(const std::shared_ptr<const BinPages>& bins);

 private:
  struct Page {
    Range rows;
    std::unique_ptr<const BinnedMatrix> matrix;  // null if the page is stored
    std::vector<PageFile::Extent> extents;
  };

  bool is_whole_;
  std::vector<Page> pages_;
  std::vector<std::size_t> stored_;  // the pages that are in the file
  std::optional<PageFile> file_;
  std::uint64_t resident_bytes_ = 0;
  std::uint64_t largest_stored_page_ = 0;
};

}  // namespace treering
