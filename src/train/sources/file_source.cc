#include "train/sources/file_source.h"

#include <algorithm>

namespace treering {
namespace {

class FileSource final : public Source {
 public:
  FileSource(LoadRequest request, JobFacts facts)
      : request_(std::move(request)), facts_(std::move(facts)) {
    request_.on_progress = [this](const std::string& set, double fraction) {
      on_progress_(set, fraction);
    };
  }

  std::vector<std::string> set_names() const override { return of_sets(&NamedPath::name); }
  std::vector<std::string> paths() const override { return of_sets(&NamedPath::path); }

  std::vector<Setting> settings() const override {
    std::vector<Setting> settings = shared_settings(request_.options);
    settings.push_back({"--no-split", request_.split ? "no" : "yes"});
    return settings;
  }

  bool is_in_memory() const override { return false; }

  bool regroup(Group& group, ThreadPool& pool) override {
    return (loader_ ? *loader_ : loader_.emplace(request_, pool, facts_)).regroup(group);
  }

  Loaded load(Group& group, const LoadContext& context) override {
    Loader& loader = loader_.value();
    on_progress_ = context.on_progress;
    loader.set_memory(context.memory);
    loader.load(group, context.strength);
    Loaded loaded{.fingerprints = loader.fingerprints(), .summary = loader.summary()};
    if (group.rank() == 0)
      loaded.warnings = {{"columns", loader.warning()},
                         {"numbers", loader.warning_of_large_numbers()}};
    if (context.start != nullptr && !context.start->schema.names.empty() &&
        loader.column_names() != context.start->schema.names)
      loaded.columns = loader.column_names();
    loaded.rows = loader.take();
    return loaded;
  }

  bool can_read_again() const override { return request_.split; }

  Dataset read_again(std::size_t set, Stretch stretch, ThreadPool& /*pool*/) override {
    return loader_.value().read_again(set, stretch);
  }

 private:
  std::vector<std::string> of_sets(std::string NamedPath::* member) const {
    std::vector<std::string> values(request_.sets.size());
    std::ranges::transform(request_.sets, values.begin(), member);
    return values;
  }

  LoadRequest request_;
  JobFacts facts_;
  decltype(LoadContext::on_progress) on_progress_;
  std::optional<Loader> loader_;
};

}  // namespace

std::shared_ptr<Source> file_source(LoadRequest request, JobFacts facts) {
  return std::make_shared<FileSource>(std::move(request), std::move(facts));
}

}  // namespace treering
