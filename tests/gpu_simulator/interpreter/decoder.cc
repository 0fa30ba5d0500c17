#include "gpu_simulator/interpreter/decoder.h"

#include <map>
#include <unordered_map>

#include "gpu_simulator/base/fault.h"
#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/profile.h"
#include "gpu_simulator/interpreter/registers.h"

namespace gpu_simulator {
namespace {

void do_nothing(const Instruction& /*instruction*/, WarpState& /*warp*/, Mask /*mask*/) {}

void trap(const Instruction& /*instruction*/, WarpState& /*warp*/, Mask /*mask*/) {
  fail(cudaErrorLaunchFailure, "the kernel trapped");
}

class Decoder {
 public:
  Decoder(const Module& module, std::string_view kernel)
      : module_(module), source_(module.kernel(kernel)) {}

  Program decode() && {
    program_.max_threads = source_.max_threads;
    program_.parameters = source_.parameters.size();
    program_.variables = source_.parameters;
    for (const Variable& variable : source_.variables) program_.variables.push_back(variable);
    for (const Statement& statement : source_.statements) add(statement);
    program_.instructions.push_back({.flow = Flow::kExit, .text = "the end"});
    program_.registers = registers_.size();
    share_registers(program_);
    return std::move(program_);
  }

 private:
  void add(const Statement& statement) {
    Instruction instruction{.guard_negated = statement.guard_negated, .text = statement.text};
    if (!statement.guard.empty()) instruction.guard = slot(statement.guard);
    Opcode opcode(statement.opcode);
    if (!decode_control(statement, opcode, instruction))
      decode_data(statement, opcode, instruction);
    if (!opcode.finished()) refuse(statement);
    program_.instructions.push_back(instruction);
  }

  [[noreturn]] static void refuse(const Statement& statement) {
    unsupported("the instruction {}, in '{}'", statement.opcode, statement.text);
  }

  bool decode_control(const Statement& statement, Opcode& opcode, Instruction& instruction) {
    const std::string_view name = opcode.name();
    if (name == "bra") {
      opcode.take("uni");
      instruction.flow = Flow::kBranch;
      instruction.target = source_.labels.at(statement.operands.at(0).names[0]);
    } else if (name == "ret" || name == "exit") {
      instruction.flow = Flow::kExit;
    } else if (name == "nanosleep") {
      opcode.take_type();
      instruction.flow = Flow::kSleep;
    } else if (name == "bar" || name == "barrier") {
      decode_barrier(statement, opcode, instruction);
    } else if (name == "membar" || name == "fence" || name == "prefetch") {
      opcode = Opcode(name);  // memory has no caches, and is always in order
      instruction.run = do_nothing;
    } else if (name == "trap") {
      instruction.run = trap;
    } else {
      return false;
    }
    return true;
  }

  void decode_barrier(const Statement& statement, Opcode& opcode, Instruction& instruction) {
    const std::vector<Operand>& operands = statement.operands;
    opcode.take("aligned");
    instruction.flow = Flow::kBarrier;
    if (opcode.take("warp") && opcode.take("sync")) {
      instruction.flow = Flow::kWarpWide;
      instruction.members = slot(operands.at(0).names[0]);
    } else if (operands.size() == 3 && opcode.take("red")) {
      opcode.take_type();
      if (opcode.take("and")) instruction.vote = BarrierVote::kAll;
      if (opcode.take("or")) instruction.vote = BarrierVote::kAny;
      if (opcode.take("popc")) instruction.vote = BarrierVote::kCount;
      instruction.out[0] = slot(operands[0].names[0]);
      instruction.in[0] = slot(operands[2].names[0]);
    } else if (operands.size() != 1 || !opcode.take("sync")) {
      refuse(statement);  // a barrier for part of a block
    }
  }

  void decode_data(const Statement& statement, Opcode& opcode, Instruction& instruction) {
    const std::string_view name = opcode.name();
    std::vector<std::string> outputs;
    std::vector<std::string> inputs;
    for (const Operand& operand : statement.operands) {
      auto& names = outputs.empty() && name != "st" && name != "red" ? outputs : inputs;
      names.insert(names.end(), operand.names.begin(), operand.names.end());
      instruction.offset += operand.offset;
    }
    if (name == "setp" && outputs.size() != 1) refuse(statement);
    if (name == "addc" || name == "subc") inputs.emplace_back("%#carry");
    if (statement.opcode.find(".cc.") != std::string_view::npos) outputs.emplace_back("%#carry");

    const auto attempt = [&](auto family, auto&&... more) {
      if (instruction.run != nullptr) return;
      opcode = Opcode(statement.opcode);
      instruction.run = family(opcode, more...);
    };
    attempt(move_instruction, outputs.size(), inputs.size());
    attempt(memory_instruction, instruction.space);
    for (const auto family : {integer_instruction, bit_instruction, float_instruction,
                              compare_instruction, convert_instruction, warp_instruction}) {
      attempt(family);
    }
    if (instruction.run == nullptr) refuse(statement);
    const std::size_t loaded = name == "ld" ? outputs.size() : 1;
    classify(instruction, statement.opcode, name == "st" ? inputs.size() - 1 : loaded);

    if (name == "st" && instruction.space != Space::kLocal) instruction.flow = Flow::kStore;
    if (statement.opcode.find(".sync") != std::string_view::npos) {
      instruction.flow = Flow::kWarpWide;
      instruction.members = slot(inputs.back());
      inputs.pop_back();
    }
    if (outputs.size() > instruction.out.size() || inputs.size() > instruction.in.size()) {
      refuse(statement);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) instruction.out[i] = slot(outputs[i]);
    for (std::size_t i = 0; i < inputs.size(); ++i) instruction.in[i] = slot(inputs[i]);
  }

  Slot slot(const std::string& name) {
    if (name.starts_with('%') || name == "_") return register_slot(name);
    if (name == "WARP_SZ") return constant(kWarpSize);
    if (const auto value = literal(name)) return constant(*value);
    const std::size_t index = variable_index(name);
    return constant(variable_address(index, program_.variables[index]));
  }

  Slot register_slot(const std::string& name) {
    const auto [entry, fresh] = registers_.emplace(name, registers_.size());
    if (!fresh) return entry->second;
    const auto* const special = std::ranges::find(kSpecialNames, name);
    if (special != kSpecialNames.end()) {
      program_.specials.emplace_back(special - kSpecialNames.begin(), entry->second);
    } else if (name != "_" && !name.starts_with("%#") && !is_numbered(name)) {
      unsupported("the register {}", name);
    }
    return entry->second;
  }

  static bool is_numbered(std::string_view name) {
    const std::string_view family = name.substr(0, name.find_first_of("0123456789"));
    constexpr std::array<std::string_view, 6> kFamilies = {"%p", "%rs", "%r", "%rd", "%f", "%fd"};
    return std::ranges::count(kFamilies, family) != 0;
  }

  Slot constant(std::uint64_t value) {
    const auto [entry, fresh] = constants_.emplace(value, kConstant + constants_.size());
    if (fresh) program_.constants.emplace_back().fill(value);
    return entry->second;
  }

  std::size_t variable_index(const std::string& name) {
    std::vector<Variable>& variables = program_.variables;
    const auto index = static_cast<std::size_t>(
        std::ranges::find(variables, name, &Variable::name) - variables.begin());
    if (index == variables.size()) {
      auto variable = module_.variable(name);
      if (!variable) unsupported("the operand {}", name);
      variables.push_back(std::move(*variable));
    }
    if (index >= kMaxVariables || variables[index].size > 1U << (kVariableBits - 1)) {
      unsupported("variables as many or as large as {}", name);
    }
    return index;
  }

  const Module& module_;
  KernelSource source_;
  Program program_;
  std::unordered_map<std::string, Slot> registers_;
  std::map<std::uint64_t, Slot> constants_;
};

}  // namespace

Program decode(const Module& module, std::string_view kernel) {
  return Decoder(module, kernel).decode();
}

}  // namespace gpu_simulator
