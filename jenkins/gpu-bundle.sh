#!/usr/bin/env bash
# Packs what gpu-check.sh needs, for a machine that has a GPU but no compiler or network.
# Usage: jenkins/gpu-bundle.sh [ARCHIVE], after `make`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TREERING_BUILD:-$root/build}
archive=${1:-$build/treering-gpu-check.tar.gz}
limit=50000000

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/treering-gpu-check
mkdir -p "$bundle"/{build/lib,jenkins,benchmarks}
cp "$root"/jenkins/{gpu-check.sh,gpu_*.py} "$bundle/jenkins"
cp "$root"/benchmarks/*.py "$bundle/benchmarks"
cp "$root/LICENSE" "$bundle"

binaries=(treering-bench-train libone_gpu_nccl.so libgpu_simulator.so simulated/libnccl.so.2)
for program in treering treering-{cuda-tests,gpu-tests,example-gpu-allreduce}; do
  binaries+=("$program" "$program-simulated")
done
for binary in "${binaries[@]}"; do
  if [[ ! -f $build/$binary ]]; then
    echo "$build/$binary is missing. Run make, on a machine that has nvcc." >&2
    exit 1
  fi
  install -D --strip "$build/$binary" "$bundle/build/$binary"
  # The C and C++ runtimes stay the machine's own, since its driver and NCCL use them too.
  ldd "$build/$binary" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|gpu_simulator|nccl)\./ {print $3}' |
    xargs -r cp -L -t "$bundle/build/lib"
done

tar -C "$stage" -czf "$archive" treering-gpu-check
bytes=$(stat -c %s "$archive")
echo "$archive: $((bytes / 1000000)) MB. Unpack it, and run treering-gpu-check/jenkins/gpu-check.sh"
if ((bytes >= limit)); then
  echo "That is over the limit of $((limit / 1000000)) MB. Is this a debug build?" >&2
  exit 1
fi
