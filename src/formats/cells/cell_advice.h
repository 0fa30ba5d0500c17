#pragma once

// What the user is told about a cell that should have been a number.

#include <string>
#include <string_view>

#include "base/phrase.h"
#include "base/reading.h"
#include "formats/cells/cells.h"

namespace treering {

// A line to end a message with, if an option would make a number of the cell. Empty otherwise.
Phrase advice_on(std::string_view cell, const Spelling& spelling);

// For a cell in a numeric feature that is no number or, if `among_dates`, no date.
Phrase wrong_feature(std::string_view cell, bool among_dates, const Spelling& spelling);

// For a date, a time or a plain number in a feature that holds another of the three.
std::string wrong_time(std::string_view cell, TimeKind given, TimeKind wanted);

}  // namespace treering
