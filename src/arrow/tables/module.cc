#include "arrow/tables/readers.h"

namespace treering {
namespace {

class Tables final : public ArrowTables {
 public:
  std::unique_ptr<RowGroups> open(Container container, ByteSource source) const override {
    return open_row_groups(container, std::move(source));
  }
};

}  // namespace
}  // namespace treering

extern "C" void* treering_arrow_module() {
  static treering::Tables tables;
  return static_cast<treering::ArrowTables*>(&tables);
}
