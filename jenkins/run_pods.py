"""Runs the test pods through dmlc-submit, on a cluster of one node that it starts in a sandbox.

The GPUs are the simulator's. Exits with 0 if every check passed.
"""

import argparse
import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from kube_checks import NAMESPACE, Checks
from kube_control_plane import ControlPlane
from kube_image import write_images
from kube_node import start_node
from kube_pods import CLAIM
from kube_sandbox import ROOT, ClusterError, Sandbox


def add_volume(cluster: ControlPlane, folder: Path) -> None:
    folder.mkdir()
    folder.chmod(0o777)
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    volume = {"capacity": size, "hostPath": {"path": str(folder)}, **modes}
    cluster.create("v1", "PersistentVolume", {"name": CLAIM}, spec=volume)
    claim = {"resources": {"requests": size}, **modes}
    cluster.create(
        "v1", "PersistentVolumeClaim", {"name": CLAIM, "namespace": NAMESPACE}, spec=claim
    )


def run_checks(folder: Path, build: Path, only: str) -> bool:
    write_images(build, folder / "images.tar")
    with contextlib.closing(Sandbox(folder, with_users=True)) as sandbox:
        cluster = ControlPlane(sandbox)
        start_node(cluster, folder / "images.tar", gpus=4)
        cluster.add_namespace(NAMESPACE)
        add_volume(cluster, folder / "data")
        node = cluster.get(NAMESPACE, "nodes")[0]["status"]["nodeInfo"]
        print(f"kubelet {node['kubeletVersion']}, {node['containerRuntimeVersion']}")
        print("GPUs and NCCL: THE SIMULATOR. Nothing below has run on a GPU.\n", flush=True)

        verdicts = []
        for name, check in Checks(cluster, build, folder / "data").all().items():
            if not re.search(only, name):
                continue
            start = time.monotonic()
            try:
                verdict, text = "passed", check()
            except ClusterError as error:
                verdict, text = "FAILED", str(error)
            verdicts.append(verdict)
            print(f"{verdict:8}{name:28}{time.monotonic() - start:6.1f} s  {text}", flush=True)
    print(f"\n{verdicts.count('passed')} passed, {verdicts.count('FAILED')} failed")
    return set(verdicts) == {"passed"}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="run-pods.sh", description=__doc__, epilog="example: sudo %(prog)s --only gpu"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the checks that match")
    args = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("run this as root, who alone can give the sandbox user ids of its own")
    os.umask(0o022)  # the sandbox's users read what we write
    folder = Path(tempfile.mkdtemp(prefix="treering-pods-"))
    try:
        if run_checks(folder, args.build.resolve(), args.only):
            shutil.rmtree(folder)
            return 0
    except ClusterError as error:
        print(error, file=sys.stderr)
    print(f"The logs are in {folder}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
