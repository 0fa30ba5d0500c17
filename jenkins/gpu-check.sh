#!/usr/bin/env bash
# Checks treering on this machine's GPUs, within ten minutes and with no network. See docs/gpu.md.
set -euo pipefail
exec "${PYTHON:-python3}" -B "$(dirname "$0")/gpu_check.py" "$@"
