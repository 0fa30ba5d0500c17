"""Default threads under affinity and quotas. The cgroups are files in a private mount namespace."""

import os
import shlex
import tempfile
from pathlib import Path

import pytest
from harness import TREERING, Process, make_table, report, save, start_tracker

PERIOD = 100_000
VERSIONS = pytest.mark.parametrize("version", [1, 2])


class Kernel:
    """The cgroups of one machine. `quotas` are in cores, by path."""

    def __init__(self, pretend, version=2, quotas=None):
        self.pretend, self.version = pretend, version
        self.root = Path(tempfile.mkdtemp(dir=".")).resolve()
        for path, cores in (quotas or {}).items():
            folder = self.folder(path)
            if version == 2:
                (folder / "cpu.max").write_text(f"{int(cores * PERIOD) or 'max'} {PERIOD}\n")
            else:
                (folder / "cpu.cfs_quota_us").write_text(f"{int(cores * PERIOD) or -1}\n")
                (folder / "cpu.cfs_period_us").write_text(f"{PERIOD}\n")

    def folder(self, path):
        folder = self.root / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def command(self, cgroup="/", *, sees="/", private=True, name="node", cores="0-15", at=None):
        """Runs a command in `cgroup`, with only `sees` mounted, and as the root if `private`."""
        own = "/" + cgroup.removeprefix(sees).lstrip("/") if private else cgroup
        at = at or "/sys/fs/cgroup" + ("/cpu,cpuacct" if self.version == 1 else "")
        mount = (
            f"36 27 0:32 {'/' if private else sees} " + at.replace(" ", r"\040") + " rw shared:9"
        )
        if self.version == 2:
            cgroups, mounts = f"0::{own}\n", f"{mount} - cgroup2 cgroup2 rw\n"
        else:
            cgroups = f"4:cpuset:/elsewhere\n3:cpu,cpuacct:{own}\n0::/\n"
            mounts = f"{mount} - cgroup cgroup rw,cpu,cpuacct\n"
        self.folder(cgroup)
        script = [f"hostname {name}", "mount -t tmpfs none /sys/fs/cgroup"]
        script += [shlex.join(["mkdir", "-p", at])]
        script += [shlex.join(["mount", "--bind", str(self.folder(sees)), at])]
        for path, text in {
            "/proc/sys/kernel/random/boot_id": self.root.name,
            "/proc/$$/cgroup": cgroups,
            "/proc/$$/mountinfo": mounts,
        }.items():
            with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
                file.write(text)
            script.append(f"mount --bind {shlex.quote(file.name)} {path}")
        pinned = ["env", f"LD_PRELOAD={self.pretend}", f"PRETEND_CORES={cores}"] if cores else []
        return ["unshare", "-Urmu", "sh", "-ec", "\n".join([*script, 'exec "$@"']), "sh", *pinned]


def threads(*places, options=()):
    """The threads of rank 0, with a worker in each place."""
    training = [TREERING, "train", "--data", save(make_table(100)), "--rounds", 1, *options]
    training += ["--report", "run.json"]
    if len(places) == 1:
        Process(*places[0], *training).finish()
    else:
        tracker, variables = start_tracker(len(places))
        workers = [
            Process(*place, *training, DMLC_TASK_ID=task, **variables)
            for task, place in enumerate(places)
        ]
        for process in (*workers, tracker):
            process.finish()
    return report()["threads"]


@VERSIONS
@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize(("quota", "expected"), [(2, 2), (0.5, 1), (2.9, 2), (0, 16), (64, 16)])
def test_a_container_that_sees_16_cores(pretend, version, private, quota, expected):
    kernel = Kernel(pretend, version, {"/docker/a": quota})
    assert threads(kernel.command("/docker/a", sees="/docker/a", private=private)) == expected


@pytest.mark.parametrize(("quota", "said"), [(2.5, "a quota of 2.5"), (0, "no quota")])
def test_the_doctor_names_the_quota(pretend, quota, said):
    place = Kernel(pretend, quotas={"/docker/a": quota}).command("/docker/a", sees="/docker/a")
    doctor = Process(*place, TREERING, "doctor").finish()
    assert f"(16 in the affinity mask, {said})" in doctor.stdout


@VERSIONS
@pytest.mark.parametrize("quotas", [(3, 0, 8), (8, 3, 0), (0, 8, 3)])
def test_the_tightest_of_nested_cgroups_counts(pretend, version, quotas):
    paths = ["/slurm", "/slurm/job:7", "/slurm/job:7/step 0"]
    kernel = Kernel(pretend, version, {**dict(zip(paths, quotas, strict=True)), "/other": 1})
    assert threads(kernel.command(paths[-1] + "/task")) == 3


@VERSIONS
def test_cgroups_inside_a_container_that_are_mounted_anywhere(pretend, version):
    kernel = Kernel(pretend, version, {"/docker/a": 8, "/docker/a/service": 3})
    at = str(Path("my cgroups").resolve())
    assert threads(kernel.command("/docker/a/service", sees="/docker/a", private=False, at=at)) == 3


def test_workers_divide_the_cores_and_the_quota_that_they_share(pretend):
    kernel = Kernel(pretend, quotas={"/job": 6})
    assert threads(*[kernel.command()] * 3) == 5
    assert threads(*[kernel.command(f"/job/task{n}") for n in range(3)]) == 2
    assert threads(kernel.command("/job", sees="/job"), options=["--workers", 2]) == 3
    assert threads(*[kernel.command("/job")] * 2, options=["nthread=5"]) == 5


def test_pinned_workers_keep_their_own_cores(pretend):
    kernel = Kernel(pretend)
    assert threads(*[kernel.command(cores=cores) for cores in ("0-3", "4-7", "8-11")]) == 4
    # mpirun binds more than two ranks to sockets.
    assert threads(*[kernel.command(cores=cores) for cores in ("0-7", "8-15", "0-7")]) == 4
    assert threads(*[kernel.command(cores=cores) for cores in ("0-2", "0-2", "0-2")]) == 1
    assert threads(*[kernel.command(cores=cores) for cores in ("1020-1029", "1016-1023")]) == 8


def test_real_affinity(pretend):
    allowed = sorted(os.sched_getaffinity(0))
    place = Kernel(pretend).command(cores=None)
    assert threads(place) == len(allowed)
    assert threads([*place, "taskset", "-c", allowed[-1]]) == 1


@VERSIONS
def test_containers_with_a_quota_each_do_not_divide_it_again(pretend, version):
    paths = ["/docker/a", "/docker/b", "/docker/c"]
    kernel = Kernel(pretend, version, dict.fromkeys(paths, 4))
    assert threads(*[kernel.command(path, sees=path) for path in paths]) == 4


def test_the_kernel_and_not_the_host_name_tells_who_shares(pretend):
    kernel, another = Kernel(pretend), Kernel(pretend)
    pods = [kernel.command(f"/{name}", sees=f"/{name}", name=name) for name in ("pod-0", "pod-1")]
    assert threads(*pods) == 8
    assert threads(kernel.command(), another.command()) == 16
