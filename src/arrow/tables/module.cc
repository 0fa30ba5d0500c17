#include "arrow/tables/readers.h"
#include "arrow/tables/writer.h"

namespace treering {
namespace {

class Tables final : public ArrowTables {
 public:
  std::unique_ptr<RowGroups> open(Container container, ByteSource source) const override {
    if (container == Container::kParquet) return open_parquet(std::move(source));
    return (container == Container::kIpcFile ? open_ipc_file : open_ipc_stream)(std::move(source));
  }

  std::unique_ptr<ParquetWriter> parquet_writer(std::vector<std::string> names,
                                                ByteSink out) const override {
    return make_parquet_writer(std::move(names), std::move(out));
  }
};

}  // namespace
}  // namespace treering

extern "C" void* treering_arrow_module() {
  static treering::Tables tables;
  return static_cast<treering::ArrowTables*>(&tables);
}
