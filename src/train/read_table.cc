#include "train/read_table.h"

#include <fmt/format.h>

#include <set>

#include "base/hash.h"
#include "base/log.h"
#include "dataset/categories/categories.h"
#include "dataset/files/loader.h"
#include "io/file_list.h"
#include "io/pipes.h"

namespace treering {
namespace {

LoadRequest to_load(const TableRequest& request) {
  // The objective is not known yet, and checks the labels when it is.
  const LabelRule any{
      .may_be_text = !request.interval, .several = true, .interval = request.interval};
  LoadRequest load{{{request.path, request.path}}, request.options, any};
  load.terms = request.terms;
  load.is_training_set_first = false;
  load.options.keep_queries = true;
  if (load.options.default_label == DefaultLabel::kRequired) {
    load.options.default_label = DefaultLabel::kNamed;
  }
  return load;
}

// After all workers were lost, a script may skip some reads, so the call alone does not name one.
JobFacts facts_of(Session& session, const TableRequest& request) {
  std::vector<Setting> settings = shared_settings(request.options);
  settings.push_back({request.path, request.interval ? "bounds" : "labels"});
  return {session, fmt::format("{}/{:x}", session.call_name(), checksum(encode(settings)))};
}

void load_together(Group& group, Loader& loader, const TableRequest& request) {
  std::vector<Setting> settings = shared_settings(request.options);
  settings.push_back({"bounds", request.interval ? "yes" : "no"});
  require_same(group, settings, "read the file in the same way on every worker");
  loader.regroup(group);
  loader.load(group);
  if (const std::string warning = loader.warning(); group.rank() == 0 && !warning.empty())
    log_notice(warning);
}

// A training agrees on the categories again, and must know which of them the files declared.
std::vector<CategorySource> category_sources(const FileSchema& files) {
  std::vector<CategorySource> sources;
  for (const SeenColumn& seen : files.columns) {
    const Categories listed = list_categories(seen.declared, seen.type);
    const std::set<std::string_view> declared(listed.names.begin(), listed.names.end());
    const std::vector<std::string>& names = files.schema.info[sources.size()].categories.names;
    CategorySource& source = sources.emplace_back(
        CategorySource{.type = seen.type, .one_list = seen.one_list && !declared.empty()});
    for (std::size_t i = 0; !declared.empty() && i < names.size(); ++i)
      source.declared.push_back(declared.contains(names[i]));
  }
  return sources;
}

FileTable take_table(Loader& loader, const TableRequest& request) {
  TrainingData data = loader.take().value();
  Dataset& set = data.sets[0];
  Table table;
  table.schema = std::move(data.schema);
  table.from_text_file = !loader.file_schema().is_typed;
  table.category_sources = category_sources(loader.file_schema());
  table.path = absolute_pattern(request.path);
  if (request.interval) {
    const float* const middle = set.labels.begin() + set.labels.size() / 2;
    table.lower_bounds.assign(set.labels.begin(), middle);
    table.upper_bounds.assign(middle, set.labels.end());
  } else {
    table.targets = set.targets;
    table.labels = std::move(set.labels);
  }
  table.weights = std::move(set.weights);
  table.base_margins = std::move(set.base_margins);
  table.query_starts = std::move(set.query_starts);
  table.outer_queries = loader.outer_queries();
  table.large_numbers = loader.large_numbers();
  for (const Piece& piece : set.pieces()) table.add(piece);
  table.open_ended = table.sparse();
  FileDoubts doubts{loader.doubtful_features(), table.sparse() && !request.first_index_is_given};
  return {std::move(table), std::move(doubts)};
}

// What a worker needs to read any rows of a job's files alone.
struct JobRead {
  TableRequest request;
  Bytes record;
  std::size_t threads = 0;
};

Table read_stretch(const std::shared_ptr<const JobRead>& read, Stretch stretch) {
  ThreadPool pool(read->threads);
  Loader loader(to_load(read->request), pool);
  loader.load_stretch(read->record, stretch);
  return take_table(loader, read->request).table;
}

Table read_shard(const std::shared_ptr<const JobRead>& read, Seat seat) {
  ThreadPool pool(read->threads);
  Loader loader(to_load(read->request), pool);
  loader.load_alone(read->record, seat);
  Table table = take_table(loader, read->request).table;
  table.read_again = std::bind_front(read_stretch, read);
  return table;
}

}  // namespace

FileTable read_table(Job& job, const TableRequest& request) {
  const std::size_t threads = job.session().threads_for(0);
  ThreadPool pool(threads);
  std::optional<Loader> loader;
  bool loaded = false;
  const Bytes record = job.call(Call::kRead, [&](Group& group) {
    loaded = false;
    if (!loader) loader.emplace(to_load(request), pool, facts_of(job.session(), request));
    load_together(group, *loader, request);
    loaded = true;
    return loader->record();
  });
  if (!loader) loader.emplace(to_load(request), pool);
  if (!loaded) loader->load_alone(record, job.seat());
  FileTable found = take_table(*loader, request);
  const auto read = std::make_shared<const JobRead>(JobRead{request, record, threads});
  if (job.session().may_shrink()) found.read_shard = std::bind_front(read_shard, read);
  if (job.seat().size > 1 && !is_pipe(request.path))
    found.table.read_again = std::bind_front(read_stretch, read);
  return found;
}

FileTable read_whole_table(const TableRequest& request, std::size_t threads) {
  ThreadPool pool(threads);
  LoadRequest load = to_load(request);
  load.may_be_empty = true;
  Loader loader(std::move(load), pool);
  Group alone;
  load_together(alone, loader, request);
  return take_table(loader, request);
}

}  // namespace treering
