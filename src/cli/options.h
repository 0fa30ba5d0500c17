#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/number_in_range.h"
#include "base/text.h"
#include "cli/commands.h"
#include "io/local_path.h"

namespace treering {

inline constexpr std::uint32_t kMaxCount = 100'000'000;

// One subcommand's options. Values are taken as text, so that CLI11 converts none of them.
class Options {
 public:
  Options(const std::string& name, const std::string& purpose, const std::string& example)
      : app_(purpose, "treering " + name) {
    app_.footer("Example:\n  " + example + "\n");
    app_.allow_extras();
  }

  // `take` receives each value in turn, so the last value of a repeated option wins.
  CLI::Option* add(const std::string& name, const std::string& value, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    const auto take_all = [take](const CLI::results_t& values) {
      std::ranges::for_each(values, take);
      return true;
    };
    return app_.add_option(name, CLI::callback_t(take_all), help)
        ->type_name(value)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  template <class T>
  CLI::Option* text(const std::string& name, const std::string& value, const std::string& help,
                    T& out) {
    return add(name, value, help, [&out](const std::string& given) { out = given; });
  }

  template <class T>
  CLI::Option* path(const std::string& name, const std::string& value, const std::string& help,
                    T& out) {
    return add(name, value, help, [&out](const std::string& given) { out = path_or_url(given); });
  }

  template <class T>
  CLI::Option* local(const std::string& name, const std::string& value, const std::string& help,
                     T& out) {
    return add(name, value, help, [&out](const std::string& given) { out = local_path(given); });
  }

  template <class T, class Out>
  CLI::Option* number(const std::string& name, const std::string& value, const std::string& help,
                      T lowest, T highest, Out& out) {
    return add(name, value, help, [=, &out](const std::string& given) {
      out = number_in_range(name, given, lowest, highest);
    });
  }

  template <class T>
  void choice(const std::string& name, const std::string& help,
              const std::map<std::string, T>& choices, T& out) {
    std::string names;
    for (const auto& [word, value] : choices) names += (names.empty() ? "" : "|") + word;
    add(name, names, help, [=, &out](const std::string& given) {
      if (!choices.contains(lower_case(given)))
        refuse("{} is {}, but must be one of {}", name, quote(given), names);
      out = choices.at(lower_case(given));
    });
  }

  template <class T, class Out>
  CLI::Option* flag(const std::string& name, const std::string& help, T value, Out& out) {
    return app_.add_flag_callback(name, [value, &out] { out = value; }, help);
  }

  // Returns the words that are not options. Throws HelpWanted for --help.
  Words parse(const Words& words, bool takes_words = false) {
    Words reversed(words.rbegin(), words.rend());
    try {
      app_.parse(reversed);
    } catch (const CLI::CallForHelp&) {
      throw HelpWanted(app_.help());
    } catch (const CLI::ParseError& error) {
      wrong(error.what());
    }
    Words rest = app_.remaining();
    for (const std::string& word : rest) {
      if (word.starts_with('-')) wrong("unknown option " + quote(word));
      if (!takes_words) wrong("unexpected " + quote(word));
    }
    return rest;
  }

  std::size_t count(const std::string& name) const { return app_.count(name); }

  [[noreturn]] void wrong(const std::string& problem) const {
    refuse("{}\n  next: see `{} --help`", problem, app_.get_name());
  }

  struct HelpWanted : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

 private:
  CLI::App app_;
};

}  // namespace treering
