#!/usr/bin/env bash
# Packs gpu-check.sh and benchmarks/gpu.py, for a machine that has a GPU but no compiler or network.
set -euo pipefail
shopt -s nullglob
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TREERING_BUILD:-$root/build}
limit=50000000

usage() {
  cat <<'END'
usage: jenkins/gpu-bundle.sh [--python INTERPRETER] [--benchmark-only] [ARCHIVE], after `make`
  --python          build the Python module for this interpreter, of the GPU machine's version
  --benchmark-only  leave out the check and the simulator, which makes a far smaller bundle
  ARCHIVE           ends in .tar.xz or .tar.gz; the default is build/treering-gpu-check.tar.xz
END
}

fail() {
  echo "$1" >&2
  exit 1
}

archive=$build/treering-gpu-check.tar.xz
python=
with_check=true
while (($#)); do
  case $1 in
    --python) python=$(command -v "${2:-}") || fail "--python needs an interpreter that exists."; shift ;;
    --benchmark-only) with_check=false ;;
    -h | --help) usage; exit ;;
    *.tar.gz | *.tgz | *.tar.xz) archive=$1 ;;
    *) usage >&2; exit 2 ;;
  esac
  shift
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/treering-gpu-check
mkdir -p "$bundle/build/lib"

# Copies files to the same places in the bundle.
add_sources() {
  (cd "$root" && realpath -s --relative-to=. "$@" | xargs -d '\n' cp -L --parents -t "$bundle")
}

# Copies a file of the build, with the libraries that it needs. The second argument is its place.
add_binary() {
  [[ -f $build/$1 ]] || fail "$build/$1 is missing. Run make, on a machine that has nvcc."
  install -D --strip "$build/$1" "$bundle/build/${2:-$1}"
  # The C and C++ runtimes stay the machine's own, since its driver and NCCL use them too.
  ldd "$build/$1" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|gpu_simulator|nccl)\./ {print $3}' |
    xargs -r cp -L -t "$bundle/build/lib"
}

# Puts the Python package in the first folder, with the module that was built there, or in
# the second folder for --python.
add_package() {
  local folder=$1/treering module
  [[ $python ]] && folder=$2
  local modules=("$build/$folder"/_core*"${suffix:-.so}")
  ((${#modules[@]})) || fail "$build/$folder has no Python module. Run make python-package build."
  for module in "${modules[@]##*/}"; do add_binary "$folder/$module" "$1/treering/$module"; done
  tar -C "$root/python-package" --exclude __pycache__ -c treering | tar -C "$bundle/build/$1" -x
}

if [[ $python ]]; then
  suffix=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
  grep -qxF "TREERING_OTHER_PYTHON:FILEPATH=$python" "$build/CMakeCache.txt" ||
    cmake -S "$root" -B "$build" -DTREERING_OTHER_PYTHON:FILEPATH="$python" >/dev/null
  targets=(treering-other-python treering-bench-gpu-limits)
  $with_check && targets+=("${targets[@]/%/-simulated}")
  cmake --build "$build" -j "${JOBS:-$(nproc)}" --target "${targets[@]}" >"$stage/log" ||
    fail "$(cat "$stage/log")"
fi

add_sources LICENSE "$root"/benchmarks/{gpu.py,worker.py,workloads.py,gpu_suite/*.py}
add_binary treering-bench-gpu-limits
add_package python other-python
git -C "$root" describe --always --dirty --abbrev=40 --exclude='*' >"$bundle/COMMIT" 2>/dev/null ||
  echo unknown >"$bundle/COMMIT"

if $with_check; then
  add_sources "$root"/jenkins/{gpu-check.sh,gpu_*.py} tracker/dmlc-submit \
    "$root"/python-package/treering/submit/{,*/}*.py \
    "$root"/tests/python/test_real_gpu*.py
  for program in treering treering-{cuda-tests,gpu-tests,example-gpu-allreduce}; do
    add_binary "$program"
    add_binary "$program-simulated"
  done
  for binary in treering-bench-gpu-limits-simulated libone_gpu_nccl.so libgpu_simulator.so simulated/libnccl.so.2; do
    add_binary "$binary"
  done
  add_package simulated/python other-python/simulated

  flights=$build/flights.zip
  tools=${VENV:-$root/.venv}/bin/python
  [[ -x $tools ]] || tools=python3
  [[ $flights -nt $root/examples/demo.py ]] || "$tools" -B "$root/jenkins/gpu_flights.py" "$flights" ||
    fail "The flights table needs the demo's packages. Run make python-demo."
  cp "$flights" "$bundle"
fi

# The programs share most of their code, which xz finds with a large dictionary.
XZ_OPT="-T1 --lzma2=preset=1,dict=128MiB" tar -C "$stage" -caf "$archive" treering-gpu-check
bytes=$(stat -c %s "$archive")
start="python3 treering-gpu-check/benchmarks/gpu.py"
$with_check && start="treering-gpu-check/jenkins/gpu-check.sh or $start"
echo "$archive: $((bytes / 1000000)) MB. Unpack it, and run $start"
((bytes < limit)) ||
  fail "That is over the limit of $((limit / 1000000)) MB. Use .tar.xz, and a release build."
