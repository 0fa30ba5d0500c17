"""dmlc-submit's command line and its MPI back end, and how the launcher takes lists of hosts."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    DMLC_SUBMIT,
    ROOT,
    TREERING,
    Process,
    refusal,
    report,
    treering,
    wait_until,
)
from hosted_jobs import LAX_MPI
from login_nodes import model, training

# Nothing leads out of it, whatever mpirun or a resolver may try.
ISOLATED = ["unshare", "-Urn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]


def submit(*words, front=(), **variables):
    return Process(*front, DMLC_SUBMIT, *words, PATH=f"{BUILD}:/usr/bin:/bin", **variables)


def dry_run(options, **variables):
    job = submit("--dry-run", "-n", 4, *options.split(), "touch", "a b", **variables).finish()
    assert not Path("a b").exists()
    return [
        shlex.split(line.replace(str(TREERING), "treering")) for line in job.stdout.splitlines()
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "--cluster=local --local-num-attempt=2 --ports=1-9 --env A=b",
            "env A=b treering run --workers=4 --max-restarts=2 --ports=1-9 --env=A "
            "--hosts=localhost --",
        ),
        (
            "--cluster=ssh --host-file=hosts --host-ip=head --interface=eth1 --num-servers=0",
            "treering run --workers=4 --interface=eth1 --tracker-host=head --hostfile=hosts --",
        ),
        (
            "--cluster=slurm --queue=default --worker-cores=3 --worker-memory=1.5G",
            "salloc --no-kill --ntasks=4 --cpus-per-task=3 --mem-per-cpu=512M "
            "treering run --workers=4 --",
        ),
    ],
)
def test_a_dry_run_prints_the_command(options, expected):
    assert dry_run(options) == [[*expected.split(), "touch", "a b"]]


def test_a_dry_run_prints_each_copy_once():
    Path("hosts").write_text("a:2222\n[::1]:23\nann@b slots=2 # c\na:2222\nlocalhost\n")
    *copies, run = dry_run("--cluster=ssh --host-file=hosts --sync-dst-dir=/copy")
    assert [copy[-1] for copy in copies] == ["a:/copy/", "[::1]:/copy/", "ann@b:/copy/", "/copy/"]
    assert copies[0][2].endswith("-p 2222")
    assert "--workdir=/copy" in run


# As ISOLATED, on a machine that has a name and an address of its own.
WITH_ADDRESS = ["unshare", "-Urnu", "sh", "-ec"]
WITH_ADDRESS += [
    "PATH=$PATH:/sbin; hostname head; ip link set lo up; ip address add 198.18.0.9/32 dev lo\n"
    'exec "$@"',
    "sh",
]


@pytest.mark.parametrize(
    ("line", "options", "by_ssh"),
    [
        ("198.18.0.9", [], False),
        ("127.0.0.2 slots=1", [], False),
        ("head", [], False),
        ("[::1]", [], False),
        ("198.18.0.10", [], True),
        ("198.18.0.9 port=22", [], True),
        ("ann@198.18.0.9", [], True),
        ("198.18.0.9", ["--ssh=false"], True),
    ],
)
def test_the_copy_and_the_launcher_agree_on_which_hosts_are_local(line, options, by_ssh):
    """This rsync only records its destination, and this ssh fails."""
    Path("hosts").write_text(line)
    Path("rsync").write_text('#!/bin/sh\nfor last; do :; done; echo "$last" >destination')
    Path("rsync").chmod(0o755)
    words = ["--cluster=ssh", "-n", 1, "--host-file=hosts", f"--sync-dst-dir={Path.cwd()}"]
    variables = {"PATH": f"{Path.cwd()}:{BUILD}:/usr/bin:/bin", "TREERING_SSH": "false"}
    job = Process(*WITH_ADDRESS, DMLC_SUBMIT, *words, *options, "true", **variables)
    assert ("ssh ended with status 1" in job.finish(status=int(by_ssh)).stderr) == by_ssh
    place = f"{line.split()[0]}:" if by_ssh else ""
    assert Path("destination").read_text() == f"{place}{Path.cwd()}/\n"


def test_nothing_is_copied_if_the_launcher_would_refuse_the_host_file():
    Path("hosts").write_text("localhost\nlocalhost 4\n")
    words = ["--cluster=ssh", "-n", 1, "--host-file=hosts", f"--sync-dst-dir={Path.cwd()}/copy"]
    assert "hosts line 2: unexpected '4'" in submit(*words, "true").finish(status=2).stderr
    assert not Path("copy").exists()


def test_it_needs_only_the_standard_library():
    words = [sys.executable, "-I", "-S", DMLC_SUBMIT, "-n", 2]
    job = Process(*words, "--cluster=local", "echo", "a", PATH=f"{BUILD}:/usr/bin:/bin")
    assert job.finish().stdout == "a\na\n"
    words += ["--cluster=kubernetes", "--kube-worker-image=i", "--dry-run", "true"]
    assert "pip install pyyaml" in Process(*words).finish(status=1).stderr


@pytest.mark.parametrize(
    "folder", ["share", f"lib/python3.{sys.version_info.minor}/site-packages", "on-the-path"]
)
def test_an_installed_script_finds_its_code(folder):
    shutil.copytree(ROOT / "python-package/treering/submit", f"{folder}/treering/submit")
    Path(folder, "treering/__init__.py").write_text("raise SystemExit('imported the parent')")
    Path("bin").mkdir()
    script = shutil.copy(DMLC_SUBMIT, "bin")
    job = Process(sys.executable, script, "--help", PYTHONPATH="on-the-path")
    assert "--sync-dst-dir" in job.finish().stdout


def test_mpirun_is_told_the_names_of_variables_but_not_their_values():
    (words,) = dry_run("--cluster=mpi --host-file=h --timeout=9", TREERING_TOKEN="secret")
    line = " ".join(words)
    assert line.startswith("env TREERING_TIMEOUT=9 mpirun -n 4 --bind-to none --hostfile h ")
    assert "-x TREERING_TIMEOUT -x TREERING_TOKEN" in line
    assert "secret" not in line


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("", "give --cluster=local|ssh|mpi|slurm|kubernetes"),
        ("--cluster=yarn", "YARN is not supported"),
        ("--cluster=sge", "SGE is not supported"),
        ("--cluster=local --num-servers=2", "--num-servers is for parameter servers"),
        ("--cluster=local --server-cores=2", "--server-cores is for parameter servers"),
        ("--cluster=slurm --slurm-server-nodes=1", "--slurm-server-nodes is for parameter"),
        ("--cluster=kubernetes --kube-server-image=x", "--kube-server-image is for parameter"),
        ("--cluster=local --files=x", "--files ships files through YARN"),
        ("--cluster=local --mesos-master=x", "--mesos-master is for Mesos"),
        ("--cluster=local -n 0", "above 0"),
        ("--cluster=local --env=A", "NAME=VALUE"),
        ("--cluster=local --log-file=no/log", "cannot write --log-file"),
        ("--cluster=local --log-file=s3://bucket/log", "cannot read or write s3://"),
        ("--cluster=ssh --host-file=gs://bucket/hosts", "cannot read or write gs://"),
        ("--cluster=ssh", "needs --host-file"),
        ("--cluster=ssh --host-file=absent", "absent"),
        ("--cluster=ssh --host-file=absent --sync-dst-dir=x", "must start with /"),
        ("--cluster=slurm --worker-memory=4", "512m or 4g"),
        ("--cluster=mpi --gpus-per-worker=1,3", "one count"),
        ("--cluster=mpi echo :", "lone ':'"),
        ("--cluster=local A=1", "no shell runs the command"),
    ],
)
def test_refusals_name_the_cause(options, named):
    assert named in submit("-n", 2, *options.split(), "true").finish(status=2).stderr


def test_the_stock_scripts_habits():
    Path("program").write_text("#!/bin/sh\necho out; echo err >&2")
    Path("program").chmod(0o755)
    options = ["--num-workers", 1, "--worker-cores", 2, "--log-level", "DEBUG", "--log-file", "log"]
    job = submit(*options, "program", DMLC_SUBMIT_CLUSTER="local").finish()
    wait_until(lambda: all(line in Path("log").read_text() for line in ("out\n", "] err\n")))
    assert job.stdout == "out\n"
    assert "--worker-cores has no effect with --cluster=local" in job.stderr
    assert "-- ./program" in job.stderr


@pytest.mark.parametrize("cluster", ["local", "mpi"])
def test_the_workers_path_is_not_the_launchers(cluster):
    options = [f"--cluster={cluster}", "-n", 1, "--env=PATH=/elsewhere"]
    job = submit(*options, "/bin/sh", "-c", "echo $PATH", front=ISOLATED, **LAX_MPI).finish()
    assert job.stdout == "/elsewhere\n"


def test_mpi_gives_the_single_process_bytes():
    command, expected = training()
    Path("hosts").write_text("localhost slots=3\n")
    options = ["--cluster=mpi", "-n", 3, "--host-file=hosts", "--env", "A=b $c"]
    wrapper = ["sh", "-c", 'echo "$A" >&2; exec "$@"', "sh"]
    job = submit(*options, *wrapper, *command, front=ISOLATED, **LAX_MPI).finish()
    assert job.stderr.count("b $c\n") == 3
    assert (model(), report()["workers"]) == (expected, 3)


@pytest.mark.parametrize(
    ("options", "hostfile", "named"),
    [
        (["-H", "localhost:0"], "", "slots must be from 1"),
        (["-H", "localhost,"], "", "'' is not a host"),
        (["--hosts=-oProxyCommand=x"], "", "is not a host"),
        (["-H", "a;b"], "", "'a;b' is not a host"),
        (["-H", "n[1-4]"], "", "is not a host"),
        (["-np", 3, "-H", "localhost:2"], "", "3 workers, but its hosts have 2 slots"),
        (["-H", "localhost", "--hostfile", "hosts"], "", "excludes"),
        (["--hostfile", "hosts"], "# none\n", "names no host"),
        (["--hostfile", "hosts"], "localhost\nlocalhost 4", "hosts line 2: unexpected '4'"),
        (["--hostfile", "hosts"], "localhost:70000", "the port must be from 1 to 65535"),
        ([], "", "-np"),
        (["-np", 1, "-x", "UNSET_HERE"], "", "no such variable"),
        (["-np", 1, "--workdir", "absent"], "", "absent, which is no folder"),
        (["-np", 1, "--ports", "9-1"], "", "LOW-HIGH"),
        (["-np", 1, "--interface", "absent0"], "", "'absent0', which matches no interface"),
    ],
)
def test_wrong_hosts_and_options(options, hostfile, named):
    Path("hosts").write_text(hostfile)
    assert named in refusal("run", *options, "--", "true")


def test_a_job_whose_hosts_are_all_here_stays_on_loopback():
    Path("work").mkdir()
    show = ["sh", "-c", "echo $DMLC_TRACKER_URI $TREERING_LAUNCHED $A $(pwd)"]
    options = ["-H", "localhost:2,[::1]:1", "--workdir=work", "-x", "A=b"]
    job = treering("run", *options, *show, TREERING_SSH="false").finish()
    assert job.stdout == f"127.0.0.1 1 b {Path.cwd()}/work\n" * 3


def test_an_ssh_that_is_given_is_used_even_if_all_hosts_are_here():
    job = treering("run", "-H", "localhost", "--ssh=false", "true").finish(status=1)
    assert "cannot use host localhost" in job.stderr


def test_train_counts_the_slots_too():
    command, expected = training()
    Process(TREERING, *command[1:], "-H", "localhost:2").finish()
    assert (model(), report()["workers"]) == (expected, 2)


def in_allocation(nodes, tasks):
    """With an srun that only says where it was sent."""
    Path("srun").write_text('#!/bin/sh\necho "$@" | grep -o "nodelist=[^ ]*" >>sent; exit 1')
    Path("srun").chmod(0o755)
    slurm = {"SLURM_JOB_ID": 1, "SLURM_NTASKS": 9, "PATH": f"{Path.cwd()}:/usr/bin:/bin"}
    slurm |= {"SLURM_JOB_NODELIST": nodes, "SLURM_TASKS_PER_NODE": tasks}
    return Process(*ISOLATED, TREERING, "run", "true", **slurm)


def test_slurms_lists_of_nodes():
    in_allocation("n[08-10,7],r[1-2]g[1-2]x,big", "2(x8),1").finish(status=1)
    expected = ["big", "n08", "n09", "n10", "n7", "r1g1x", "r1g2x", "r2g1x", "r2g2x"]
    assert sorted(Path("sent").read_text().replace("nodelist=", "").split()) == expected
    for nodes in ("n[1-", "n[2-1]", "n[0-4000000000]", "a,,b"):
        assert "SLURM_JOB_NODELIST" in in_allocation(nodes, "1").finish(status=2).stderr
    assert "SLURM_TASKS_PER_NODE" in in_allocation("a,b", "1(x3)").finish(status=2).stderr
