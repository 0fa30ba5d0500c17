#pragma once

// The kernels that nvcc's code has registered. Each is decoded when it is first needed.

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "gpu_simulator/interpreter/program.h"

namespace gpu_simulator {

class Image {
 public:
  explicit Image(const void* wrapper) : wrapper_(wrapper) {}

  const Module& module();
  int architecture() const;

 private:
  const void* wrapper_;
  std::optional<Module> module_;
};

class Kernel {
 public:
  Kernel(Image& image, const char* symbol) : image_(&image), symbol_(symbol) {}

  const Program& program();
  int architecture() const { return image_->architecture(); }
  std::string name() const;

 private:
  Image* image_;
  const char* symbol_;
  std::optional<Program> program_;
};

// By the address of the host function that stands for it.
Kernel& find_kernel(const void* function);

}  // namespace gpu_simulator
