#pragma once

// Results that are written for other programs and for people.

#include <optional>
#include <string>

namespace treering {

// A name from the data, in a form that neither steers a terminal nor is a formula to a spreadsheet.
std::string inert_cell(const std::string& name);

// The same, but an id such as "-a1b2", "@bob" or "+44 20 7946" stays as it is, so that a join still
// finds it. With no operator or bracket, a spreadsheet can run nothing of it.
std::string inert_id(const std::string& id);

// In quotes, if a reader of CSV or TSV could take it for more than one field.
std::string csv_field(const std::string& text);

// What separates values in the file at `path`, or on standard output. It is nothing for Parquet.
// Refuses a name that promises any other format than plain text.
std::optional<char> separator_for(const std::optional<std::string>& path);

}  // namespace treering
