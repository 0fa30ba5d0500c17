#include "dataset/files/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/text.h"
#include "dataset/files/encoder.h"
#include "dataset/files/file_schema.h"
#include "dataset/files/join_chunks.h"
#include "dataset/files/queries.h"
#include "dataset/files/summary.h"
#include "dataset/fingerprint.h"
#include "dataset/marked_values.h"
#include "formats/csv/column_types.h"
#include "formats/markers.h"

namespace treering {
namespace {

[[noreturn]] void refuse_other_rows(const std::string& worker, const std::string& path) {
  refuse(
      "{} read other rows from {} than the worker it replaces\n  next: leave the data unchanged "
      "while a job runs",
      worker, path);
}

// Adds what the options say to what the rows, or the model that training goes on from, have said.
Schema with_reading(Schema schema, const Roles& roles, const Markers& markers) {
  if (schema.reading.base_margins && roles.form.margins == 0) {
    throw OptionError(phrase(
        "the model was trained with base margins, so these rows need them too\n  next: name their "
        "columns with {}",
        Option{"base-margin"}));
  }
  schema.reading.base_margins = roles.form.margins > 0;
  add_markers(schema.reading.missing, markers);
  return schema;
}

std::vector<std::string> outer_ids(const ParsedChunks& chunks) {
  const std::vector<Query> queries = find_queries(chunks);
  if (queries.empty()) return {};
  return {queries.front().run->id, queries.back().run->id};
}

std::uint64_t missing_cells(const ParsedChunk& chunk) {
  if (!chunk.offsets.empty()) return 0;
  std::uint64_t missing = 0;
  for (const auto& [read_as, counts, words] : std::span(chunk.columns).first(chunk.width)) {
    if (read_as == ColumnType::kCode) continue;
    missing += chunk.count - counts.filled() + (is_text(read_as) ? 0 : counts.gaps);
  }
  return missing;
}

}  // namespace

bool Loader::regroup(Group& group) {
  // First, so that a newcomer with the wrong files costs nobody their rows.
  check_together(group, [&] { open_sources(); });
  if (request_.split) require_same_files(group);
  if (group.tasks() == division_.tasks) return false;
  divide_anew(group.tasks());
  return true;
}

void Loader::load(Group& group, std::size_t strength) {
  rank_ = group.rank();
  recall_or_compute(group, division_.strengths, [&] { return group.allgather_values(strength); });
  const Agreement& agreement = recall_or_compute(group, agreement_, [&] { return agree(group); });
  const Shares& shares = recall_or_compute(group, division_.shares, [&] {
    return read_shares(group, agreement.roles, agreement.schema);
  });
  check_together(group, [&] {
    if (division_.own_fingerprints.empty()) assemble(group.name(rank_), agreement, shares);
  });
  require_same_rows(group);
}

Bytes Loader::record() const {
  Record record{{}, agreement_.value(), division_.strengths.value(), division_.shares.value()};
  record.sources.reserve(sets_.size());
  for (const Set& set : sets_)
    record.sources.push_back(request_.split ? set.source.fingerprint : 0);
  return encode(record);
}

void Loader::load_alone(const Bytes& record, std::size_t rank) {
  auto [sources, agreement, strengths, shares] = decode<Record>(record);
  const std::string worker = fmt::format("rank {}", rank);
  open_sources();
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    if (request_.split && sets_[set].source.fingerprint != sources.at(set))
      refuse_other_rows(worker, request_.sets[set].path);
  }
  rank_ = rank;
  divide_anew({});
  division_.strengths = std::move(strengths);
  assemble(worker, agreement_.emplace(std::move(agreement)),
           division_.shares.emplace(std::move(shares)));
}

void Loader::divide_anew(std::vector<std::uint32_t> tasks) {
  division_ = {std::move(tasks)};
  data_.reset();
  forget_rows();
}

void Loader::forget_rows() {
  large_numbers_.emplace();
  for (Set& set : sets_) {
    set.shard.reset();
    set.chunks.clear();
  }
}

// Once the rows are shared out anew, only their sum can be compared.
void Loader::require_same_rows(Group& group) {
  std::vector<std::uint64_t> found = division_.own_fingerprints;
  group.allreduce(found, sum_of<std::uint64_t>());
  const auto& expected = recall_or_compute(group, fingerprints_, [&] { return found; });
  if (found == expected) return;
  divide_anew({});
  const int newcomers = group.allreduce_value(group.established() ? 0 : 1, sum_of<int>());
  check_together(group, [&] {
    if (newcomers > 0 && group.established()) return;
    const auto set = std::ranges::mismatch(found, expected).in1 - found.begin();
    refuse(
        "{} has other rows than the job started with{}\n  next: leave the data unchanged while a "
        "job runs",
        request_.sets[static_cast<std::size_t>(set)].path,
        newcomers > 1 ? ", here or on a worker that joined at the same time" : "");
  });
}

void Loader::open_sources() {
  for (std::size_t i = sets_.size(); i < request_.sets.size(); ++i) {
    std::vector<std::string> known;
    if (i > 0) known = sets_[0].source.dialect.value_or(Dialect{}).layout.header;
    if (known.empty() && request_.known) known = request_.known->names;
    sets_.push_back({FileSet(request_.sets[i].path, request_.options, known)});
    // A few rows that are written like the training set have its decimal mark.
    const std::optional<Dialect>& training = sets_[0].source.dialect;
    std::optional<Dialect>& own = sets_[i].source.dialect;
    if (training && own && own->point_is_doubtful &&
        own->syntax.separator == training->syntax.separator)
      own->spelling.point = training->spelling.point;
  }
}

void Loader::require_same_files(Group& group) const {
  std::vector<Setting> files;
  files.reserve(sets_.size());
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    files.push_back({fmt::format("files for '{}' with fingerprint", request_.sets[i].name),
                     fmt::format("{:016x}", sets_[i].source.fingerprint)});
  }
  require_same(
      group, files,
      phrase(
          "the files differ; give every worker the same ones or, if each has its own part, add {}",
          Option{"split", "no"}));
}

Loader::Agreement Loader::agree(Group& group) {
  forget_rows();  // an attempt that was broken off may have read them with other roles
  const Dialect dialect = agree_on_dialect(group);
  // With no dialect there are no rows, and nothing for the options to name.
  Roles roles = dialect.path.empty()
                    ? Roles{.libsvm = true}
                    : roles_for_training(dialect, request_.options, request_.label, request_.known);
  if (roles.libsvm && request_.label.binary) agree_on_signs(group, roles);
  const Markers markers = markers_of(request_.options, dialect.spelling);
  if (roles.libsvm) return {roles, with_reading(agree_on_sparse(group, roles), roles, markers)};
  const ReadChunks read_together = [&](const ParseRules& rules) -> const ParsedChunks& {
    check_together(group, [&] { read(0, roles, rules); });
    return sets_[0].chunks;
  };
  if (!request_.known) {
    Findings found = find_schema(group, roles, label_rule_for(roles), read_together, pool_);
    if (found.last_is_empty && roles.may_end_with_separator(dialect)) {
      roles.targets.pop_back();
      forget_rows();
      found = find_schema(group, roles, label_rule_for(roles), read_together, pool_);
    }
    return {roles, with_reading(std::move(found.schema), roles, markers),
            std::move(found.identifiers)};
  }
  Schema known = with_reading(*request_.known, roles, markers);
  if (known.names.empty()) known.names = roles.feature_names();
  return {roles, extend_schema(group, known, rules_for(roles, known), read_together, pool_)};
}

// A -1 is a class only in a set that has no other label but 1. Elsewhere it is refused.
void Loader::agree_on_signs(Group& group, Roles& roles) {
  roles.form.signed_labels = true;
  check_together(group, [&] { read_all(roles, request_.known.value_or(Schema{})); });
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    std::array<std::uint64_t, 2> counts{};
    auto& [minus_ones, not_ones] = counts;
    for (const auto& chunk : sets_[i].chunks) {
      const std::vector<float>& labels = chunk.value().labels;
      minus_ones += chunk.value().minus_ones;
      not_ones += labels.size() - static_cast<std::size_t>(std::ranges::count(labels, 1.0F));
    }
    group.allreduce(counts, sum_of<std::uint64_t>());
    if (minus_ones == 0 || not_ones == minus_ones) continue;
    roles.form.signed_labels = false;
    forget_rows();
    check_together(group, [&] { read(i, roles, {.label = request_.label}); });  // for the line
  }
}

Schema Loader::agree_on_sparse(Group& group, const Roles& roles) {
  Schema schema = request_.known.value_or(Schema{});
  check_together(group, [&] { read_all(roles, schema); });
  std::size_t width = 1;
  for (const auto& chunk : sets_[0].chunks) width = std::max(width, chunk.value().width);
  width = group.allreduce_value(width, max_of<std::size_t>());
  if (!request_.known) schema.features = static_cast<std::uint32_t>(width);
  if (width <= schema.features) return schema;
  refuse("{} has the index {}, but the model has only {}; give it the features that it knows",
         request_.sets[0].path, width - 1, count_of(schema.features, "feature"));
}

Loader::Shares Loader::read_shares(Group& group, const Roles& roles, const Schema& schema) {
  std::vector<Share> ours;
  check_together(group, [&] { ours = read_all(roles, schema); });
  const Encoder encoder(schema);
  for (std::size_t set = 1; set < sets_.size(); ++set) {
    for (const auto& chunk : sets_[set].chunks)
      ours[set].unknown.add(encoder.find_unknown(chunk.value()));
  }
  Shares shares = group.allgather_values(ours);
  for (std::size_t set = 1; set < sets_.size(); ++set)
    unknown_in(shares, set).check_types(schema, request_.sets[set].path);
  for (std::size_t set = 0; set < sets_.size() && !request_.may_be_empty; ++set) {
    if (std::ranges::any_of(shares, [&](const auto& of) { return of[set].rows > 0; })) continue;
    refuse("{} has no rows{}", request_.sets[set].path,
           roles.names.empty() ? "" : " below its header");
  }
  const auto same_as_ours = [&](const auto& of) { return of[0].checksum == ours[0].checksum; };
  if (!request_.split && group.size() > 1 && std::ranges::all_of(shares, same_as_ours)) {
    throw OptionError(phrase(
        "all workers have the same data, so {} would train on every row {} times; leave it out",
        Option{"split", "no"}, group.size()));
  }
  if (roles.form.queries == QueryIds::kRequired) check_queries(group);
  return shares;
}

UnknownCategories Loader::unknown_in(const Shares& shares, std::size_t set) {
  UnknownCategories unknown;
  for (const auto& of_rank : shares) unknown.add(of_rank[set].unknown);
  return unknown;
}

void Loader::check_queries(Group& group) const {
  std::string next_step = "sort the rows so that those of each query lie together";
  if (!request_.split && group.size() > 1) {
    next_step += " on one worker, under an id that no other worker has";
  }
  for (const Set& set : sets_) require_distinct(group, find_queries(set.chunks), next_step);
}

Dialect Loader::agree_on_dialect(Group& group) const {
  std::optional<Dialect> dialect = sets_[0].source.dialect;
  const std::size_t first =
      group.allreduce_value(dialect ? group.rank() : group.size(), min_of<std::size_t>());
  if (first == group.size() && request_.may_be_empty) return {};
  if (first == group.size()) refuse("{} has no rows", request_.sets[0].path);
  group.broadcast_value(dialect, first);
  return dialect.value();
}

Portion Loader::portion() const {
  if (!request_.split) return {};
  std::vector<std::size_t> edges = {0};
  for (const std::size_t strength : division_.strengths.value())
    edges.push_back(edges.back() + strength);
  return {{edges.at(rank_), edges.at(rank_ + 1)}, edges.back()};
}

std::optional<LabelRule> Loader::label_rule_for(const Roles& roles) const {
  return roles.form.labels > 0 ? std::optional(request_.label) : std::nullopt;
}

ParseRules Loader::rules_for(const Roles& roles, const Schema& schema) const {
  ParseRules rules{
      .label = label_rule_for(roles), .classes = schema.classes, .reading = schema.reading};
  if (!roles.libsvm || schema.has_categories()) {
    rules.types = request_.known ? types_for_model(schema) : column_types(schema);
  }
  if (!roles.libsvm && !schema.classes.empty() &&
      (roles.form.labels > 1 || !request_.label.may_be_text)) {
    throw OptionError(phrase(
        "the model's labels are the classes {}, so it needs one {} and a classifier's objective",
        quote_list(schema.classes), Option{"label"}));
  }
  return rules;
}

void Loader::read(std::size_t set, const Roles& roles, const ParseRules& rules) {
  auto& [source, shard, chunks] = sets_[set];
  if (!shard) {
    shard.emplace(source, portion(), roles, set == 0 ? Match::kSameColumns : Match::kNeededColumns,
                  pool_);
  }
  ParseRules watched = rules;
  if (set == 0) watched.large_numbers = &large_numbers_.value();
  shard->bring_up_to(watched, chunks, pool_, [&](double fraction) {
    if (request_.on_progress) request_.on_progress(request_.sets[set].name, fraction);
  });
}

std::vector<Loader::Share> Loader::read_all(const Roles& roles, const Schema& schema) {
  const ParseRules rules = rules_for(roles, schema);
  std::vector<Share> shares(sets_.size());
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    auto& dialect = sets_[set].source.dialect;
    if (dialect && roles.names.empty()) reconsider_header(*dialect, roles, schema);
    read(set, roles, rules);
    Share& share = shares[set];
    for (const auto& chunk : sets_[set].chunks) {
      share.rows += chunk.value().count;
      share.swallowing_rows += chunk.value().swallowing_rows;
      share.missing += missing_cells(chunk.value());
      share.checksum =
          checksum(std::as_bytes(std::span(&chunk.value().checksum, 1)), share.checksum);
    }
    check_row_count(share.rows);
    if (set == 0) share.large_numbers = large_numbers_.value().sample();
  }
  return shares;
}

void Loader::assemble(const std::string& worker, const Agreement& agreement, const Shares& agreed) {
  const std::vector<Share> shares = read_all(agreement.roles, agreement.schema);
  const Encoder encoder(agreement.schema);
  TrainingData data{agreement.schema, std::vector<Dataset>(sets_.size())};
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    if (shares[set].checksum != agreed[rank_][set].checksum)
      refuse_other_rows(worker, request_.sets[set].path);
    ParsedChunks chunks = std::exchange(sets_[set].chunks, {});
    pool_.run(chunks.size(), [&](std::size_t i, std::size_t /*thread*/) {
      encoder.encode(chunks[i].value());
      apply_markers(chunks[i].value(), agreement.schema);
    });
    if (set == 0) outer_queries_ = outer_ids(chunks);
    std::uint64_t first_row = 0;
    for (std::size_t rank = 0; rank < rank_; ++rank) first_row += agreed[rank][set].rows;
    data.sets[set] =
        join_chunks(std::move(chunks), first_row, agreement.roles.form, request_.label);
    data.sets[set].name = request_.sets[set].name;
  }
  for (const Dataset& set : data.sets)
    division_.own_fingerprints.push_back(fingerprint(set, pool_));
  data_ = std::move(data);
}

std::vector<std::uint64_t> Loader::rows_by_rank() const {
  std::vector<std::uint64_t> rows;
  for (const auto& of_rank : division_.shares.value()) rows.push_back(of_rank[0].rows);
  return rows;
}

std::vector<LargeNumber> Loader::large_numbers() const {
  LargeNumbers all;
  for (const auto& of_rank : division_.shares.value()) all.add(of_rank[0].large_numbers);
  return all.sample();
}

std::string Loader::warning_of_large_numbers() const {
  LargeNumbers all;
  all.add(large_numbers());
  return all.warning(agreement_.value().schema);
}

std::string Loader::summary() const {
  Share all;
  for (const auto& of_rank : division_.shares.value()) {
    all.rows += of_rank[0].rows;
    all.missing += of_rank[0].missing;
  }
  const Agreement& agreement = agreement_.value();
  const std::optional<Dialect>& dialect = sets_[0].source.dialect;
  return describe_rows(all.rows, all.missing, agreement.roles, agreement.schema) +
         (dialect ? describe_guesses(*dialect) : "");
}

std::string Loader::warning() const {
  std::vector<Phrase> warnings = {
      warn_of_identifiers(agreement_.value().identifiers, agreement_.value().schema)};
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    std::uint64_t rows = 0;
    for (const auto& of_rank : division_.shares.value()) rows += of_rank[set].swallowing_rows;
    warnings.push_back(warn_of_stray_quotes(rows, request_.sets[set].path));
    warnings.emplace_back(unknown_in(division_.shares.value(), set)
                              .warning(agreement_.value().schema, request_.sets[set].path));
  }
  const FileSet& source = sets_[0].source;
  if (source.dialect) warnings.push_back(warn_of_doubtful_header(*source.dialect));
  warnings.emplace_back(warn_of_partitions(source.files, agreement_.value().roles));
  Phrase all;
  for (const Phrase& warning : warnings) {
    if (!warning.empty()) all += phrase("{}{}", all.empty() ? "" : "\n", warning);
  }
  return request_.terms(all);
}

}  // namespace treering
