# Each target installs what it lacks, and then builds. CMake does the building.
VENV ?= .venv
JOBS ?= $(shell nproc)
CMAKE_OPTIONS ?=
PYTHON ?= python3
override VENV := $(abspath $(VENV))
export VENV PYTHON

# `make` compiles the kernels for every current GPU. The other targets keep what build/ has, and in
# a new one compile them for 9.0 alone, which is quicker.
GPU_OPTION = $(if $(wildcard build/CMakeCache.txt),,-DTREERING_ALL_GPUS=OFF)

# Two files at a time, as many tests mostly wait. No more, as the others' jobs take every core.
PYTEST = $(VENV)/bin/pytest --numprocesses 2 --dist loadfile
CXX_FILES = $(shell find include src python-package tracker tests benchmarks examples \
  -name '*.h' -o -name '*.cc' -o -name '*.inc' -o -name '*.cu' -o -name '*.cuh')

.PHONY: build configure deps arrow cuda peers kubernetes demo test fuzzers test-fuzz test-threads test-full \
  lint style tidy format bench wheel clean
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

build: GPU_OPTION = -DTREERING_ALL_GPUS=ON
build: arrow configure
	cmake --build --preset release -j $(JOBS)

configure: deps
	cmake --preset release $(GPU_OPTION) $(CMAKE_OPTIONS)

deps:
	@scripts/install-system-packages

cuda: deps
	@scripts/install-cuda

arrow: python-arrow

peers: deps
	@scripts/install-system-packages openmpi-bin libopenmpi-dev libgloo-dev

kubernetes:
	@scripts/install-kubernetes

python-%: deps
	@scripts/install-python-packages $*

demo: python-demo arrow configure
	cmake --build --preset release -j $(JOBS) --target treering
	$(VENV)/bin/python examples/demo.py build/treering build/demo

# By a make of its own, which configures again after what was just installed.
test: python-test cuda peers
	$(MAKE) configure
	cmake --build --preset release -j $(JOBS)
	cmake --build --preset release -j $(JOBS) --target treering-bench-mpi treering-bench-gloo
	@scripts/install-xgboost-releases
	@scripts/install-cluster-packages ssh mpi
	@scripts/install-minio
	ctest --preset release -j $(JOBS)
	$(PYTEST)

# Debian 12's default Clang, 14, cannot compile the ranges of its standard library.
FUZZERS ?= treering-fuzzers
fuzzers: deps
	@scripts/install-system-packages clang-19 libclang-rt-19-dev
	cmake --preset fuzz
	cmake --build --preset fuzz -j $(JOBS) --target $(FUZZERS)

test-fuzz: fuzzers
	for name in $(patsubst tests/fuzz/%_fuzzer.cc,%,$(wildcard tests/fuzz/*_fuzzer.cc)); do \
	  tests/fuzz/run $$name 10 -seed=1 -verbosity=0 || exit; done

# ThreadSanitizer's shadow memory for the huge buffers would not fit.
test-threads: deps
	cmake --preset threads
	cmake --build --preset threads -j $(JOBS)
	build/threads/treering-engine-tests --gtest_brief=1 --gtest_filter='-Huge.*'

# What is too slow for CI: Slurm, Kubernetes, Arm, the wheel and Clang; more of the fault tests over
# TCP; the tests again under AddressSanitizer and UndefinedBehaviorSanitizer; and a long simulation.
# The sanitizers skip the GPU bundle, which would be too large, the tests under a memory limit, which
# their shadow memory exceeds, and one that imports the package without the sanitizer's runtime. Of
# Python's tests, they run those of the bindings, but for one that measures memory and one that leaves no
# descriptor for the pipe that UndefinedBehaviorSanitizer opens.
IMPORT_THE_PACKAGE = tests/system/test_compatibility.py tests/system/test_encodings.py
test-full: kubernetes test wheel
	@scripts/install-system-packages clang-19 git
	@scripts/install-cluster-packages slurm
	JOBS=$(JOBS) scripts/build-for-arm
	$(PYTEST) --full -m full
	TREERING_TRANSPORT=tcp $(PYTEST) $(addprefix tests/system/test_,programs.py shrinking.py checkpoints.py) \
	  tests/python/test_training_in_jobs.py
	cmake --preset sanitize
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)
	TREERING_BUILD=build/sanitize $(PYTEST) tests/system --ignore tests/system/test_gpu_check.py \
	  --ignore tests/system/test_benchmarks.py --ignore tests/system/test_process_limits.py \
	  --ignore tests/system/test_memory_limit.py \
	  $(addprefix --ignore ,$(IMPORT_THE_PACKAGE)) -k 'not running_out_of_memory and not program_that_is_stuck'
	TREERING_BUILD=build/sanitize ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) -m 'not cuda' tests/python/test_training.py tests/python/test_booster.py \
	  tests/python/test_matrix_*.py $(IMPORT_THE_PACKAGE) -k 'not are_not_resident and not half_of_its_descriptors'
	TREERING_SEEDS=100000 build/treering-simulation

lint: style tidy

style: python-lint cuda peers
	$(MAKE) configure
	@echo clang-format; $(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	cmake --build --preset release -j $(JOBS) --target treering-stub
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy -p treering

# It needs a configured build and writes nothing, so it can run beside the tests.
tidy:
	@echo clang-tidy; printf '%s\n' $(filter %.cc,$(CXX_FILES)) | \
	  xargs -n 1 -P $(JOBS) $(VENV)/bin/clang-tidy -p build --quiet

format: python-lint configure
	@$(VENV)/bin/clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format
	cmake --build --preset release -j $(JOBS) --target treering-python
	PYTHONPATH=build/python $(VENV)/bin/python -c \
	  'from treering import _core; print(_core.document_parameters(), end="")' >build/parameters.md
	mv build/parameters.md docs/

bench: python-bench peers
	$(MAKE) build
	cmake --build --preset release -j $(JOBS) --target treering-bench-mpi treering-bench-gloo
	@scripts/install-xgboost-releases
	PYTHONPATH=$(CURDIR)/build/python:$(CURDIR)/tests $(VENV)/bin/python benchmarks/compare.py $(BENCH_OPTIONS)

wheel:
	JOBS=$(JOBS) scripts/build-wheel

clean:
	rm -rf build
