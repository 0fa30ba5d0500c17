"""A head and four nodes, each with its own name, network, processes and /run, and one user.

Files outside /run are shared, as over NFS. No root is needed and nothing leads outside.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil
from chaos.network import Network
from harness import BUILD, ROOT, Process, is_alive, make_table, save, train, wait_until

VENV = Path(os.environ.get("VENV", ROOT / ".venv")).resolve()
NODES = ["n1", "n2", "n3", "n4"]
NAMES = ["head", *NODES]
# Daemons that find themselves root insist on changing groups, which a user namespace forbids.
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
BOOT = """
hostname "$0" && mount -t tmpfs none /run && mkdir /run/bin || exit
for file in "$1"/*; do mount --bind "$file" "/etc/${file##*/}" || exit; done
echo; cat; exit
"""


def unpacked(name, system):
    folder = VENV / name
    assert folder.is_dir(), f"run scripts/install-cluster-packages {system}"
    libraries = [*folder.glob("usr/lib/*-linux-*"), *folder.glob("usr/lib/*-linux-*/slurm-wlm")]
    return folder / "usr", ":".join(map(str, libraries))


class LoginNode:
    def __init__(self, name, enter, etc):
        # The head shares our processes' ids, so that a command there is our own child.
        own_ids = [] if name == "head" else ["--pid", "--kill-child", "--mount-proc"]
        self._holder = psutil.Popen(
            [*enter, "unshare", "--mount", "--uts", *own_ids, "sh", "-c", BOOT, name, etc],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), f"cannot make the namespaces of {name}"
        pid = self._holder.children()[0].pid if own_ids else self._holder.pid
        self._enter = ["nsenter", f"--target={pid}", "-U", "-n", "-m", "-u"]
        self._enter += ["--preserve-credentials", *(["-p"] if own_ids else [])]
        self._mounts = Path(f"/proc/{pid}/ns/mnt").readlink()
        self.run_folder = Path(f"/proc/{pid}/root/run")

    def start(self, *command, cwd=None, **variables):
        return Process(*self._enter, *AS_USER, f"--wd={cwd or Path.cwd()}", *command, **variables)

    def processes(self, *names):
        """Those on this machine that have one of the names."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                here = Path(f"/proc/{process.pid}/ns/mnt").readlink() == self._mounts
                if here and process.name() in names and is_alive(process):
                    found.append(process)
        return found

    def switch_off(self):
        if self._holder.returncode is None:
            self._holder.communicate()


class Cluster:
    """`variables` are those of the user's shell on the head."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.network = Network(len(NAMES))
        self.variables = {"HOME": self.home, "PATH": f"{BUILD}:{os.environ['PATH']}"}
        addresses = [f"{Network.address(i)} {name}" for i, name in enumerate(NAMES)]
        files = {
            "hosts": ["127.0.0.1 localhost", *addresses],
            "nsswitch.conf": ["passwd: files", "group: files", "hosts: files"],
            "passwd": ["root:*:0:0::/:/bin/sh", f"ann:*:1000:1000::{self.home}:/bin/sh"],
            "group": ["root:*:0:", "ann:*:1000:"],
        }
        etc = folder / "etc"
        etc.mkdir()
        for name, lines in files.items():
            (etc / name).write_text("".join(line + "\n" for line in lines))
        self._machines = {
            name: LoginNode(name, self.network.enter(i), etc) for i, name in enumerate(NAMES)
        }

    def __getitem__(self, name):
        return self._machines[name]

    def start(self, *command, **variables):
        return self["head"].start(*command, **{**self.variables, **variables})

    def processes(self, *names):
        return [process for name in NAMES for process in self[name].processes(*names)]

    def await_no_job(self):
        names = ["treering", "treering-guard", "sleep", "ssh", "srun"]
        wait_until(lambda: not self.processes(*names))

    def cut_off(self, name):
        index = NAMES.index(name)
        self.network.cut([index], set(range(len(NAMES))) - {index})

    def disturb(self, job, fault):
        """Between the start of training and its end, which a slow network holds off."""
        self.network.pace(range(len(NAMES)), 200)
        job.wait_for(r"^\[3\]")
        fault()
        self.network.pace(range(len(NAMES)), 1_000_000)

    def close(self):
        for machine in self._machines.values():
            machine.switch_off()
        self.network.close()


def training(rounds=10):
    """The words of a training, and the bytes that one process gets from them."""
    args = ["--data", save(make_table(1500)), "--rounds", rounds, "subsample=0.8"]
    expected = train(*args).model
    Path("model.json").unlink()
    return ["treering", "train", *args, "--report", "run.json"], expected


def model():
    return Path("model.json").read_bytes()
