"""Jobs over real ssh, to an sshd on each of four hosts."""

import json
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    DMLC_SUBMIT,
    KILL_SWITCH,
    TREERING,
    Process,
    places,
    report,
    wait_until,
)
from login_nodes import NODES, Cluster, model, training, unpacked

WHERE = ["sh", "-c", 'echo "$DMLC_TASK_ID $(hostname)"']
STUBBORN = ["sh", "-c", 'trap "" TERM INT HUP; sleep 1000 & echo ready $DMLC_TASK_ID; wait']
AWKWARD = ["a b", "$(touch x)", "`touch x`", "'", '"', "", "a\nb", "\\n", "-np", "*", "é!", "; ls"]
SUBMIT = [DMLC_SUBMIT, "--cluster=ssh"]


@pytest.fixture
def site(tmp_path):
    usr, libraries = unpacked("sshd", "ssh")
    site = Cluster(tmp_path / "site")
    keys = site.home / ".ssh"
    keys.mkdir()
    for key in (keys / "id_ed25519", site.folder / "host_key"):
        Process("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).finish()
    shutil.copy(keys / "id_ed25519.pub", keys / "authorized_keys")
    (keys / "known_hosts").write_text("* " + (site.folder / "host_key.pub").read_text())
    (keys / "config").write_text("Port 2200\n")
    (keys / "config").chmod(0o600)
    environment = f"PATH=/run/bin:/usr/bin:/bin:{usr}/bin LD_LIBRARY_PATH={libraries}"
    settings = ["Port 2200", "Port 2201", "PidFile none", "StrictModes no", "MaxStartups 2"]
    settings += [f"HostKey {site.folder}/host_key", f"SetEnv {environment}"]
    (site.folder / "sshd_config").write_text("\n".join(settings))
    sshd = [usr / "sbin/sshd", "-D", "-e", "-f", site.folder / "sshd_config"]
    for server in [site[node].start(*sshd, LD_LIBRARY_PATH=libraries) for node in NODES]:
        server.wait_for(r"(?s)listening on 0.0.0.0.*listening on 0.0.0.0")
    site.variables["PATH"] += f":{usr}/bin"
    site.variables["LD_LIBRARY_PATH"] = libraries
    yield site
    site.close()


def run(site, *words, **variables):
    return site.start("treering", "run", *words, **variables)


def start_stubborn(site, *options):
    job = run(site, "-H", "n1:2,n2", *options, "--", *STUBBORN)
    for task in range(3):
        job.wait_for(f"ready {task}")
    wait_until(lambda: len(site.processes("sleep")) == 3)
    return job


def test_sixteen_workers_on_four_hosts_give_the_single_process_bytes(site):
    command, expected = training()
    job = run(site, "-np", 16, "-H", "n1:4,n2:4,n3:4,n4:4", "--", *command).finish()
    assert (model(), report()["workers"], report()["restarts"]) == (expected, 16, 0)
    assert len(job.scores("train-rmse")) == 10
    assert not site.processes("treering", "treering-guard", "ssh")


def test_train_takes_hosts_among_them_this_one_and_an_interface_and_ports(site):
    command, expected = training(300)
    network = ["--interface", "eth0", "--ports", "9100-9103"]
    job = site.start(*command, "--workers", 4, "-H", "head:2,n1:2", *network)

    def look():
        for host, count in (("head", 3), ("n1", 2)):
            ports = site[host].start("ss", "-Hltn", "src", "198.18.0.0/16").finish().stdout
            assert ports.count(":910") == len(ports.splitlines()) == count

    site.disturb(job, look)
    job.finish()
    assert model() == expected


@pytest.mark.parametrize(
    ("lines", "workers", "expected"),
    [
        ("# Open MPI\nn1 slots=2 max_slots=4\n\nn2 port=2201 slots=1 # too\r\n", [], "n1 n1 n2"),
        ("n1:2201\nann@n2:2200\n", ["-np", 5], "n1 n1 n1 n2 n2"),
        ("n2\nhead\nn2\nnowhere slots=8", ["-np", 3], "n2 n2 head"),
    ],
)
def test_hostfiles(site, lines, workers, expected):
    Path("hosts").write_text(lines)
    assert places(run(site, "--hostfile", "hosts", *workers, *WHERE).finish()) == expected.split()


def test_words_variables_and_folders_arrive_unchanged(site):
    folder = Path("-a b'\"$(touch x)\n`c`").resolve()
    programs = Path("it's $HOME").resolve()
    for one in (folder, programs):
        one.mkdir()
    shutil.copy(TREERING, programs)
    (site.home / ".ssh/rc").write_text("echo welcome; printf 'no line end'")
    script = """
import json, os, sys
print(json.dumps([sys.argv[1:], os.getcwd(), *map(os.getenv, ["A", "B", "C", "NCCL_X"])]))
"""
    text = "".join(AWKWARD)
    options = ["-H", "n1", "-x", f"A={text}=", "-x", "B"]
    command = [sys.executable, "-c", script, *AWKWARD]
    job = site.start(
        programs / "treering", "run", *options, *command, cwd=folder, B=text, C=1, NCCL_X=text
    ).finish()
    assert json.loads(job.stdout) == [AWKWARD, str(folder), text + "=", text, None, text]
    assert not list(Path().rglob("x"))


def test_no_command_line_holds_the_token(site):
    job = start_stubborn(site)
    token = site.processes("sleep")[0].environ()["TREERING_TOKEN"]
    seen = [" ".join(process.cmdline()) for process in site.processes("ssh", "sshd", "treering")]
    assert sum(line.startswith("ssh ") for line in seen) == 2
    assert len(token) == 64
    assert token not in " ".join(seen) + job.stderr


def test_the_check_names_each_host_and_its_cause_and_nothing_starts(site):
    shutil.copy(TREERING, site["head"].run_folder / "bin")
    shutil.copy(TREERING, site["n4"].run_folder / "bin")
    other = site["n2"].run_folder / "bin/treering"
    other.write_text("#!/bin/sh\necho @treering 0.0.1; cat >/dev/null")
    other.chmod(0o755)
    (site["head"].run_folder / "work").mkdir()
    site.cut_off("n3")
    Path("hosts").write_text("head\nn1\nn2\nn3\nn4\nn4:2202\nnowhere\nbob@n1\n")
    started = Path("started").resolve()
    words = ["run", "--hostfile", Path("hosts").resolve(), "touch", started]
    job = site.start("/run/bin/treering", *words, cwd="/run/work").finish(status=1)
    causes = dict(part.split(": ", 1) for part in job.stderr.split("cannot use host ")[1:])
    expected = {
        "n1": "it has no treering",
        "n2": "it has treering '0.0.1'",
        "n3": "timed out",
        "n4": "cannot enter the folder /run/work",
        "n4 (port 2202)": "Connection refused\n  next: check the port",
        "nowhere": "Could not resolve",
        "bob@n1": "Permission denied",
    }
    assert causes.keys() == expected.keys()
    assert [host for host, cause in expected.items() if cause not in causes[host]] == []
    assert not started.exists()
    site.await_no_job()


def test_ssh_asks_nothing_and_takes_the_users_options(site):
    (site.home / ".ssh/known_hosts").rename("known hosts")
    assert "Host key verification failed" in run(site, "-H", "n1", "true").finish(1).stderr
    ssh = "ssh -o " + shlex.quote(f'UserKnownHostsFile="{Path.cwd()}/known hosts"')
    assert places(run(site, "-H", "n1", "--ssh", ssh, *WHERE).finish()) == ["n1"]
    assert places(run(site, "-H", "n2", *WHERE, TREERING_SSH=ssh).finish()) == ["n2"]


def test_treering_may_lie_elsewhere_on_another_host(site):
    shutil.copy(TREERING, site["head"].run_folder)
    shutil.copy(TREERING, site["n1"].run_folder / "bin")
    words = ["/run/treering", "run", "-H", "n1", "treering", "--version"]
    assert site.start(*words, PATH="/usr/bin:/bin").finish().stdout.startswith("treering ")


def test_treering_finds_its_libraries_on_another_host_or_names_them(site):
    Path("empty.c").write_text("int main() {}")
    Process("cc", "-shared", "-o", "libneeded.so", "empty.c").finish()
    Path("main.c").write_text(
        f'#include <unistd.h>\nint main(int n, char** words) {{ execv("{TREERING}", words); }}'
    )
    needy = ["cc", "main.c", "-L.", "-Wl,--no-as-needed", "-lneeded"]
    Process(*needy, "-o", site["n1"].run_folder / "treering").finish()
    shutil.copy(TREERING, site["head"].run_folder)
    words = ["/run/treering", "run", "-H", "n1", "true"]
    assert "libneeded.so" in site.start(*words).finish(1).stderr
    site.start(*words, LD_LIBRARY_PATH=Path.cwd()).finish()


def test_exits_are_told_apart(site):
    def end(script, status):
        return run(site, "-H", "n1", "--max-restarts", 1, "sh", "-c", script).finish(status)

    failed = end("echo $DMLC_NUM_ATTEMPT; printf oh >&2; exit 255", 1)
    assert (failed.stdout, failed.stderr.count("[rank 0] oh\n")) == ("0\n1\n", 2)
    assert "it exited with status 255" in failed.stderr
    assert "SIGUSR1" in end("kill -USR1 $$", 1).stderr
    assert end("echo x; exit 2", 2).stdout == "x\n"
    assert "on host n1: cannot run 'absent'" in run(site, "-H", "n1", "absent").finish(2).stderr


def test_long_output_arrives_whole(site):
    lines = run(site, "-H", "n1:2,n2", "seq", 300_000).finish().stdout.splitlines()
    assert sorted(map(int, lines)) == sorted([*range(1, 300_001)] * 3)


def test_a_reader_that_stalls_holds_up_no_restart(site):
    script = "[ $DMLC_TASK_ID = 0 ] && exec yes; touch $DMLC_NUM_ATTEMPT; sleep 1; exit 1"
    site.start("sh", "-c", 'treering run -H n1:2 sh -c "$0" | sleep 1000', script)
    wait_until(Path("3").exists)
    wait_until(lambda: not site["n1"].processes("yes"))


def test_a_killed_worker_is_restarted(site):
    command, expected = training(30)
    kill = ["-x", f"LD_PRELOAD={KILL_SWITCH}", "-x", "KILL_AT=2:0:send:300"]
    job = run(site, "-H", "n1:2,n2:2", *kill, *command).finish()
    assert "rank 2 on n2 was lost: it was killed by signal 9" in job.stderr
    assert (model(), report()["restarts"]) == (expected, 1)


def test_a_frozen_worker_is_killed_and_restarted(site):
    command, expected = training(300)
    job = run(site, "-H", "n1,n2", "--timeout", 5, *command)

    def freeze():
        (worker,) = (p for p in site["n2"].processes("treering") if "train" in p.cmdline())
        worker.suspend()

    site.disturb(job, freeze)
    assert "it sent nothing for 5 s; restarting it" in job.finish().stderr
    assert model() == expected
    site.await_no_job()


def test_a_broken_connection_is_made_again(site):
    command, expected = training(300)
    job = run(site, "-H", "n1:2,head", *command)
    site.disturb(job, lambda: site["head"].processes("ssh")[0].kill())
    assert "lost the connection to host n1" in job.finish().stderr
    assert "moves" not in job.stderr
    assert (model(), report()["restarts"]) == (expected, 2)
    site.await_no_job()


@pytest.mark.parametrize("fault", ["switched off", "cut off"])
def test_the_workers_of_a_lost_host_move(site, fault):
    command, expected = training(300)
    job = run(site, "-np", 4, "-H", "n1:2,n2:2,n3:1", "--timeout", 5, *command)
    site.disturb(job, lambda: site.cut_off("n1") if fault == "cut off" else site["n1"].switch_off())
    assert "rank 0 moves from host n1 to host n3" in job.finish().stderr
    assert "rank 1 moves from host n1 to host n2" in job.stderr
    assert (model(), report()["workers"]) == (expected, 4)
    site.await_no_job()


def test_without_restarts_the_job_shrinks_round_a_lost_host(site):
    command, expected = training(300)
    job = run(site, "-H", "n1:2,n2:2", "--max-restarts", 0, "--min-workers", 2, *command)
    site.disturb(job, site["n2"].switch_off)
    job.finish()
    assert (model(), report()["workers"]) == (expected, 2)


def test_a_job_fails_when_no_host_is_left(site):
    job = start_stubborn(site)
    for node in ("n1", "n2"):
        site[node].switch_off()
    assert "no host is left" in job.finish(status=1).stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_nothing_outlives_the_launcher(site, number, status):
    # With this timeout, it is not silence that ends them.
    job = start_stubborn(site, "--timeout", 3600)
    job.process.send_signal(number)
    job.finish(status)
    site.await_no_job()


def test_nothing_outlives_a_launcher_that_dies_behind_a_black_link(site):
    job = start_stubborn(site, "--timeout", 5)
    site.cut_off("head")
    job.process.kill()
    site.await_no_job()


def test_nothing_outlives_its_agent(site):
    job = start_stubborn(site, "--max-restarts", 0)
    site["n1"].processes("treering")[0].kill()
    assert "lost the connection to host n1" in job.finish(status=1).stderr
    site.await_no_job()


def test_sigterm_reaches_the_workers(site):
    script = "trap 'touch saved$DMLC_TASK_ID; exit' TERM; echo $DMLC_TASK_ID; sleep 1000 & wait"
    job = run(site, "-H", "n1,n2", "sh", "-c", script, "--checkpoint-dir")
    wait_until(lambda: len(site.processes("sleep")) == 2)
    job.process.terminate()
    job.finish(status=143)
    assert sorted(path.name for path in Path().glob("saved*")) == ["saved0", "saved1"]


def test_dmlc_submit(site):
    command, expected = training()
    Path("hosts").write_text("n1:2201\nn2\n")
    options = ["--num-workers=3", "--host-file=hosts", "--host-ip=198.18.0.2", "--env", "A=b c"]
    wrapper = ["sh", "-c", 'echo "$A $DMLC_TRACKER_URI" >&2; exec "$@"', "sh"]
    job = site.start(*SUBMIT, *options, *wrapper, *command).finish()
    assert job.stderr.count("b c 198.18.0.2\n") == 3
    assert (model(), report()["workers"]) == (expected, 3)


def test_dmlc_submit_copies_the_folder(site, monkeypatch):
    Path("hosts").write_text("n1:2201\nann@n2 slots=1\n")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    command, expected = training()
    options = ["--num-workers=2", "--host-file=../hosts", "--sync-dst-dir", "/run/a b$c"]
    site.start(*SUBMIT, *options, *command).finish()
    assert (site["n1"].run_folder / "a b$c/model.json").read_bytes() == expected
    assert not Path("model.json").exists()
