#pragma once

// PTX text to statements. It knows the syntax, and nothing of what an instruction does.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpu_simulator {

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam, kConst };

std::optional<Space> space_named(std::string_view name);
std::string_view name_of(Space space);

// The bits of a literal such as -5, 0xFFU or 0f3F800000.
std::optional<std::uint64_t> literal(std::string_view text);

struct Variable {
  std::string name;
  Space space = Space::kGeneric;
  std::size_t size = 0;  // 0 for dynamic shared memory
  std::size_t alignment = 1;
  std::vector<std::byte> initial;
};

// `a`, `{a, b}`, `a|b` or `[a+offset]`. Every register's name starts with %, and is its own even
// if an inner scope declared it.
struct Operand {
  std::vector<std::string> names;
  std::uint64_t offset = 0;
};

struct Statement {
  std::string_view text;
  std::string guard;  // empty if there is none
  bool guard_negated = false;
  std::string_view opcode;
  std::vector<Operand> operands;
};

struct KernelSource {
  std::vector<Variable> parameters;
  std::vector<Variable> variables;
  std::vector<Statement> statements;
  std::map<std::string, std::uint32_t, std::less<>> labels;
  std::uint64_t max_threads = 1024;
};

// One file's PTX, which must outlive all that is made from it. Its parts are parsed on demand.
class Module {
 public:
  explicit Module(std::string_view text);

  KernelSource kernel(std::string_view name) const;
  std::optional<Variable> variable(std::string_view name) const;

 private:
  void add(std::string_view item);

  std::map<std::string_view, std::string_view> kernels_;
  std::map<std::string_view, std::string_view> variables_;
};

}  // namespace gpu_simulator
