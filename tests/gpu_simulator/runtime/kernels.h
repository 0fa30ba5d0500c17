#pragma once

// The kernels that nvcc's code has registered. Each is decoded when it is first needed.

#include <cstddef>
#include <map>
#include <string>

#include "gpu_simulator/base/settings.h"
#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

// One file's device code.
struct Image {
  const void* wrapper = nullptr;
  std::map<int, Module> modules;  // by the architecture of their PTX
};

class Kernel {
 public:
  Kernel(Image& image, const char* symbol) : image_(&image), symbol_(symbol) {}

  // These are of the PTX that the simulated device runs.
  const Program& program(const Settings& settings);
  int architecture(const Settings& settings) const;

  std::string name() const;
  std::string short_name() const;  // without its return type, namespaces and parameters

 private:
  Image* image_;
  const char* symbol_;
  std::map<int, Program> programs_;  // by the architecture of their PTX
};

// By the address of the host function that stands for it.
Kernel& find_kernel(const void* function);

}  // namespace gpu_simulator
