"""Jobs under real Slurm: a controller on the head, and four nodes."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    DMLC_SUBMIT,
    KILL_SWITCH,
    Process,
    places,
    report,
    wait_until,
)
from hosted_jobs import script
from login_nodes import NAMES, NODES, Cluster, model, training, unpacked

pytestmark = pytest.mark.full

SUBMIT = [DMLC_SUBMIT, "--cluster=slurm"]
WHERE = ["sh", "-c", 'echo "$DMLC_TASK_ID $(hostname)"']
STUBBORN = ["sh", "-c", 'trap "" TERM INT HUP; sleep 1000 & wait']
CONFIGURATION = """
ClusterName=test
SlurmctldHost=head
SlurmUser=ann
SlurmdUser=ann
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
PluginDir={plugins}
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
MessageTimeout=30
GresTypes=gpu
NodeName=n[1-4] Sockets=1 CoresPerSocket=4 RealMemory=4000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=last Nodes=n[3-4]
"""


@pytest.fixture
def site(tmp_path):
    usr, libraries = unpacked("slurm", "slurm")
    site = Cluster(tmp_path / "site")
    (plugins,) = usr.glob("lib/*/slurm-wlm")
    configuration = site.folder / "slurm.conf"
    configuration.write_text(CONFIGURATION.format(plugins=plugins))
    # Slurm hands out whatever files it is told are GPUs.
    for name in ("gpu0", "gpu1"):
        (site.folder / name).touch()
    (site.folder / "gres.conf").write_text(f"Name=gpu File={site.folder}/gpu[0-1]\n")
    site.variables["PATH"] = f"{usr}/bin:{site.variables['PATH']}"
    site.variables |= {"SLURM_CONF": configuration, "LD_LIBRARY_PATH": libraries}

    key = site.folder / "munge.key"
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    munged = [usr / "sbin/munged", "--foreground", "--force", f"--key-file={key}"]
    munged += ["--socket=/run/munge.socket", "--pid-file=/run/munge.pid", "--seed-file=/run/seed"]
    for daemon in [site[name].start(*munged, **site.variables) for name in NAMES]:
        daemon.wait_for(r"Created \d+ work thread")
    # They go by their names, which Debian's installation would have linked.
    for name in ("slurmctld", "slurmd", "slurmstepd"):
        (site.folder / name).symlink_to(usr / f"sbin/{name}-wlm")
    site.start(site.folder / "slurmctld", "-D").wait_for("Running as primary controller")
    slurmd = [site.folder / "slurmd", "-D", "-d", site.folder / "slurmstepd"]
    for daemon in [site[node].start(*slurmd, **site.variables) for node in NODES]:
        daemon.wait_for("started on")
    wait_until(lambda: output(site, "sinfo", "-h", "-p", "main", "-o", "%D %t") == "4 idle\n")
    yield site
    site.close()


def output(site, *command):
    return site.start(*command).finish().stdout


def sbatch(site, options, *command):
    """The process lasts as long as the script, and has its output and its status."""
    line = shlex.join(map(str, command))
    Path("job.sh").write_text(f"#!/bin/sh\n{line} >out 2>err; echo $? >status\n")
    for name in ("out", "err", "status"):
        Path(name).unlink(missing_ok=True)
        os.mkfifo(name)
    output(site, "sbatch", "--no-kill", *options.split(), "job.sh")
    return Process("sh", "-c", "cat out & cat err >&2; wait; exit $(cat status)")


def await_empty_queue(site):
    wait_until(lambda: not output(site, "squeue", "-h"))
    site.await_no_job()


def test_srun_needs_no_tracker(site):
    command, expected = training()
    job = site.start("srun", "-N4", "-n6", *command).finish()
    assert (model(), report()["workers"], len(job.scores("train-rmse"))) == (expected, 6, 10)

    Process(*script()).finish()
    site.start("srun", "-N4", *script()).finish()
    assert Path("4.json").read_bytes() == Path("1.json").read_bytes()


def test_a_batch_script_trains_alone_and_its_steps_together(site):
    command, expected = training()
    steps = '"$@" && mv run.json alone.json && srun "$@" && srun -n3 "$@"'
    sbatch(site, "-N2 -n4", "sh", "-c", steps, "sh", *command).finish()
    assert json.loads(Path("alone.json").read_text())["workers"] == 1
    assert (model(), report()["workers"]) == (expected, 3)


def typed(site, line, *shell):
    """Types a line into the shell that a command gives, in a terminal."""
    terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    command = ["sh", "-c", 'printf "%s\\n" "$0; exit" | "$@"', line, sys.executable, "-c", terminal]
    site.start(*command, *shell).finish()


def test_a_command_in_an_interactive_shell_runs_alone_and_its_steps_together(site):
    command, expected = training()
    line = shlex.join(map(str, command))
    both = f"setsid -w {line} && {line} && mv run.json alone.json && srun --overlap {line}"
    typed(site, both, "srun", "-N2", "-n2", "--pty", "sh")
    assert json.loads(Path("alone.json").read_text())["workers"] == 1
    assert (model(), report()["workers"]) == (expected, 2)
    typed(site, "", "srun", "-N3", "--pty", "sh", "-c", f"{line}; true")
    assert report()["workers"] == 3


def test_a_script_that_was_submitted_from_a_step_is_not_taken_for_its_task(site):
    command, expected = training()
    line = f"{shlex.join(map(str, command))} && treering run {shlex.join(WHERE)} >where"
    Path("job.sh").write_text(f"#!/bin/sh\n{line}\n")
    once = '[ "$SLURM_PROCID" = 1 ] || sbatch --wait -N2 -n2 -w n3,n4 job.sh'
    site.start("srun", "-n2", "-w", "n1", "sh", "-c", once).finish()
    assert (model(), report()["workers"]) == (expected, 1)
    assert sorted(Path("where").read_text().splitlines()) == ["0 n3", "1 n4"]


def test_the_tasks_of_a_step_can_train_apart(site):
    command, expected = training()
    site.start("srun", "-N2", "treering", "run", "-np", 1, *command).finish()
    assert (model(), report()["workers"]) == (expected, 1)


def test_srun_ends_when_it_loses_a_task(site):
    command, _ = training(300)
    job = site.start("srun", "-N4", *command)
    site.disturb(job, lambda: site["n3"].processes("treering")[0].kill())
    assert job.process.wait() != 0
    assert "treering run" in job.stderr
    await_empty_queue(site)


def test_run_uses_the_allocation(site):
    def under_salloc(options, *words):
        job = site.start("salloc", *options.split(), "treering", "run", *words)
        return " ".join(places(job.finish()))

    assert under_salloc("-N4", *WHERE) == "n1 n2 n3 n4"
    assert under_salloc("-N2 --ntasks-per-node=2 -c2", *WHERE) == "n1 n1 n2 n2"
    assert under_salloc("-w n1,n3 -n5", *WHERE) == "n1 n1 n1 n1 n3"
    assert under_salloc("-N2", "-np", 3, *WHERE) == "n1 n1 n2"
    assert under_salloc("-N2", "-H", "localhost:2", *WHERE) == "head head"
    # A task of srun has only its own share.
    job = site.start("srun", "-wn2", "treering", "run", "-np", 2, *WHERE)
    assert places(job.finish()) == ["n2", "n2"]


@pytest.mark.parametrize(
    ("gpus", "on_n2"), [("--gpus-per-task=1", 2), ("--gpus=3", 1), ("--gres=gpu:2", 2)]
)
def test_workers_get_all_of_their_nodes_share(site, gpus, on_n2):
    show = ["sh", "-c", "echo $(hostname) $SLURM_CPUS_ON_NODE $SLURM_GPUS_ON_NODE"]
    job = sbatch(site, f"-N2 -n4 -c2 {gpus}", "treering", "run", *show).finish()
    assert sorted(job.stdout.splitlines()) == ["n1 4 2"] * 2 + [f"n2 4 {on_n2}"] * 2


def test_words_folders_and_long_output_arrive_unchanged(site):
    folder = Path("a b'\"$(x)%j").resolve()
    folder.mkdir()
    words = ["a b", "$(touch x)", "'", "", "a\nb", ":", "-n", "é" * 50_000]
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd()]))"
    command = ["salloc", "-N1", "treering", "run", sys.executable, "-c", show, *words]
    job = site.start(*command, cwd=folder, SLURM_LABELIO=1).finish()
    assert json.loads(job.stdout) == [words, str(folder)]


def test_a_killed_task_is_restarted(site):
    command, expected = training(30)
    kill = ["-x", f"LD_PRELOAD={KILL_SWITCH}", "-x", "KILL_AT=5:0:send:300"]
    job = sbatch(site, "-N4 --ntasks-per-node=2", "treering", "run", *kill, *command).finish()
    assert "rank 5 on n3 was lost: it was killed by signal 9" in job.stderr
    assert (model(), report()["workers"], report()["restarts"]) == (expected, 8, 1)
    await_empty_queue(site)


@pytest.mark.parametrize("fault", ["switched off", "cut off", "marked down"])
def test_the_tasks_of_a_lost_node_move(site, fault):
    command, expected = training(300)
    job = sbatch(site, "-N4", "treering", "run", "--timeout", 5, *command)
    down = ["scontrol", "update", "nodename=n3", "state=down", "reason=test"]
    faults = {
        "switched off": site["n3"].switch_off,
        "cut off": lambda: site.cut_off("n3"),
        "marked down": lambda: output(site, *down),
    }
    site.disturb(job, faults[fault])
    assert "rank 2 moves from host n3 to host n1" in job.finish().stderr
    assert (model(), report()["workers"]) == (expected, 4)
    wait_until(lambda: not site.processes("treering", "treering-guard"))


def test_nothing_outlives_a_killed_launcher_or_a_cancelled_job(site):
    # The allocation goes on, so it is not Slurm that clears up.
    run = 'treering run --timeout 5 "$@"; treering run "$@"'
    job = sbatch(site, "-N3", "sh", "-c", run, "sh", *STUBBORN)
    wait_until(lambda: len(site.processes("sleep")) == 3)
    first = set(site.processes("sleep"))
    site["n1"].processes("treering")[0].kill()
    wait_until(lambda: len(now := set(site.processes("sleep"))) == 3 and not now & first)
    output(site, "scancel", "--user=ann")
    await_empty_queue(site)
    job.wait_for("stopping after signal 15")


def test_dmlc_submit_gets_an_allocation(site):
    command, expected = training(300)
    options = ["-n", 4, "--slurm-worker-nodes=2", "--queue=last", "--jobname=a b"]
    job = site.start(*SUBMIT, *options, "--worker-cores=2", "--worker-memory=1g", *command)

    def look_and_kill():
        assert output(site, "squeue", "-h", "-o", "%j %N %C %m") == "a b n[3-4] 8 512M\n"
        next(p for p in site["n4"].processes("treering") if "train" in p.cmdline()).kill()

    site.disturb(job, look_and_kill)
    job.finish()
    assert (model(), report()["workers"], report()["restarts"]) == (expected, 4, 1)
    site.start(*SUBMIT, "-n", 1, "sh", "-c", "exit 2").finish(status=2)
    await_empty_queue(site)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_dmlc_submit_ends_the_job(site, number):
    job = site.start(*SUBMIT, "-n", 2, *STUBBORN)
    wait_until(lambda: len(site.processes("sleep")) == 2)
    job.process.send_signal(number)
    wait_until(lambda: job.process.poll() is not None)
    assert job.process.returncode != 0
    await_empty_queue(site)


def test_dmlc_submit_inside_an_allocation(site):
    assert places(sbatch(site, "-N2", *SUBMIT, "-n", 2, *WHERE).finish()) == ["n1", "n2"]
    local = [SUBMIT[0], "--cluster=local", "-n", 2]
    assert places(sbatch(site, "-N2", *local, *WHERE).finish()) == ["n1", "n1"]
