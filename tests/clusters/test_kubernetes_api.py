"""dmlc-submit against a real API server, Job controller and scheduler, in namespaces of their own.

There is no kubelet, so the tests write the pods' states. jenkins/run-pods.sh runs real pods.
"""

import base64
import contextlib
import itertools
import json
import shlex
import signal
from pathlib import Path

import kube_pods
import pytest
import yaml
from harness import Process
from kube_control_plane import ControlPlane
from kube_sandbox import Sandbox

pytestmark = pytest.mark.full

INDEX = "batch.kubernetes.io/job-completion-index"
TEMPLATE = """
apiVersion: batch/v1
kind: Job
spec:
  template:
    spec:
      nodeSelector: {pool: training}
      securityContext: {fsGroup: null}
      containers:
        - name: mine
          imagePullPolicy: Always
"""
numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("cluster"), with_users=False)
    with contextlib.closing(sandbox):
        yield ControlPlane(sandbox)


class Space:
    """A namespace at the `restricted` level."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"test-{next(numbers)}"
        self.variables = dict(cluster.variables)
        cluster.add_namespace(self.name)

    def kubectl(self, *words, text=""):
        return self.cluster.kubectl(f"--namespace={self.name}", *words, text=text)

    def run(self, *command):
        return Process(*self.cluster.sandbox.in_network, *command, **self.variables)

    def submit(self, *options):
        words = ["--cluster=kubernetes", "-n", 2, "--jobname=fit", "--kube-worker-image=treering"]
        return self.run(
            *kube_pods.SUBMIT, *words, f"--kube-namespace={self.name}", *options, "true"
        )

    def objects(self):
        return self.cluster.get(self.name, "jobs,pods,services,secrets")

    def wait_until(self, condition):
        return self.cluster.sandbox.wait_until("the cluster", condition)

    def pending(self, count):
        def pods():
            found = self.cluster.get(self.name, "pods")
            found = [pod for pod in found if pod["status"]["phase"] == "Pending"]
            return found if len(found) == count else None

        return sorted(self.wait_until(pods), key=lambda pod: pod["metadata"]["labels"][INDEX])

    def set_state(self, pod, phase, state, **more):
        container = {"name": "worker", "image": "treering", "state": state}
        patch = json.dumps({"status": {"phase": phase, "containerStatuses": [container], **more}})
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", patch)

    def end(self, pod, status, **more):
        phase = "Failed" if status else "Succeeded"
        self.set_state(pod, phase, {"terminated": {"exitCode": status}}, **more)


@pytest.fixture
def space(cluster):
    return Space(cluster)


@pytest.mark.parametrize("pods", [kube_pods.CPU, *kube_pods.GPU], ids=lambda pods: pods.name)
def test_the_test_pods_are_admitted(space, pods):
    space.kubectl("create", "--validate=strict", "--warnings-as-errors", f"--filename={pods.path}")
    hosts = {
        f"{p['spec']['hostname']}.{p['spec']['subdomain']}" for p in space.pending(pods.workers)
    }
    for pod in space.pending(pods.workers):
        variables = [
            (item["name"], item.get("value")) for item in pod["spec"]["containers"][0]["env"]
        ]
        assert dict(variables)["DMLC_TRACKER_URI"] == min(hosts)
        assert len(dict(variables)) == len(variables)


def test_a_dry_run_with_every_option_can_be_applied(space):
    Path("template.yaml").write_text(TEMPLATE)
    options = (
        "--worker-cores=0.5 --worker-memory=2g --gpus-per-worker=0,2 --min-workers=1 --timeout=9 "
        "--max-restarts=0 --ports=7000-7010 --interface=eth0 --kube-volume=a --kube-volume=b:/b:ro "
        f"--kube-worker-template=template.yaml --jobname={'n' * 50} --dry-run"
    )
    odd = "no: 'a' \"b\"\n\\ é😀\x85\u2028\x7f"
    text = space.submit(*options.split(), f"--env=ODD={odd}").finish().stdout
    space.kubectl("apply", "--validate=strict", "--warnings-as-errors", "--filename=-", text=text)
    (secret,) = space.cluster.get(space.name, "secrets")
    assert base64.b64decode(secret["data"]["env.ODD"]).decode() == odd
    for pod in space.pending(2):
        (container,) = pod["spec"]["containers"]
        assert "ODD" in {item["name"] for item in container["env"]}
        assert container["resources"]["requests"]["memory"] == "2Gi"
        assert container["imagePullPolicy"] == "Always"
        assert pod["spec"]["nodeSelector"] == {"pool": "training"}
        assert "fsGroup" not in pod["spec"]["securityContext"]


def test_a_deleted_pod_is_replaced_and_the_job_succeeds(space):
    job = space.submit("--kube-context=sandbox")
    first = space.pending(2)[0]
    space.kubectl("delete", "pod", first["metadata"]["name"])
    pods = space.pending(2)
    assert pods[0]["metadata"]["uid"] != first["metadata"]["uid"]
    assert pods[0]["spec"]["hostname"] == "fit-0"
    for pod in pods:
        space.end(pod, 0)
    job.finish()
    assert space.objects() == []


def test_the_api_server_may_be_out_of_reach_for_a_while(space):
    def point_at(port):
        Path("new").write_text(space.cluster.kubeconfig.read_text().replace(":6443", f":{port}"))
        space.variables["KUBECONFIG"] = Path("new").replace("kubeconfig").resolve()

    point_at(6443)
    job = space.submit()
    job.wait_for("created the job")
    point_at(6444)
    job.wait_for("cannot reach the cluster, and will keep trying")
    for pod in space.pending(2):
        space.end(pod, 0)
    point_at(6443)
    job.finish()


def test_the_rights_that_the_docs_name_are_enough(space):
    rights = {
        "jobs": "create,list,delete",
        "services,secrets": "create,list,delete,get,patch",
        "pods,pods/log": "get,list,patch",
    }
    for number, (kinds, verbs) in enumerate(rights.items()):
        space.kubectl("create", "role", f"r{number}", f"--resource={kinds}", f"--verb={verbs}")
        space.kubectl("create", "rolebinding", f"r{number}", f"--role=r{number}", "--user=ada")
    settings = json.loads(space.cluster.kubeconfig.read_text())
    settings["users"][0]["user"]["as"] = "ada"
    space.variables["KUBECONFIG"] = Path("kubeconfig").resolve()
    Path("kubeconfig").write_text(json.dumps(settings))
    job = space.submit("--kube-volume=data")
    for pod in space.pending(2):
        space.end(pod, 0)
    assert "forbidden" not in job.finish().stderr.lower()
    assert "may not be gone" not in job.stderr
    assert space.objects() == []


def test_status_2_is_never_restarted(space):
    job = space.submit("--kube-keep")
    space.end(space.pending(2)[1], 2)
    command = job.finish(status=2).wait_for("to delete it: (.*)")[1]
    space.kubectl("wait", "job/fit", "--for=condition=Failed", "--timeout=300s")
    assert space.cluster.get(space.name, "jobs")[0]["status"]["conditions"][-1]["reason"] == (
        "PodFailurePolicy"
    )
    space.run(*shlex.split(command)).finish()
    space.wait_until(lambda: not space.objects())


def test_an_eviction_is_free_but_a_crash_counts(space):
    job = space.submit("--max-restarts=0")
    space.end(space.pending(2)[1], 143, conditions=[{"type": "DisruptionTarget", "status": "True"}])
    space.end(space.pending(2)[1], 9)
    assert "rank 1 failed once too often" in job.finish(status=1).stderr
    assert space.objects() == []


def test_progress_refills_the_restarts_and_resets_the_delay(space):
    # With no kubelet there are no logs, so this kubectl serves pod 0's from a file.
    Path("log").touch()
    Path("bin").mkdir()
    Path("bin/kubectl").write_text(
        f'#!/bin/sh\ncase "$*" in *"logs fit-0"*) exec cat {Path("log").resolve()};;'
        ' *" logs "*) exit;; esac\n'
        'PATH=${PATH#*:} exec kubectl "$@"\n'
    )
    Path("bin/kubectl").chmod(0o755)
    space.variables["PATH"] = f"{Path('bin').resolve()}:{space.variables['PATH']}"
    job = space.submit("--max-restarts=1")
    first, second = space.pending(2)
    running = {"running": {"startedAt": "2027-01-01T00:00:00Z"}}
    space.set_state(first, "Running", running)

    def losses_of(pod):
        found = json.loads(space.kubectl("get", "pod", pod["metadata"]["name"], "--output=json"))
        notes = found["metadata"]["annotations"]
        return sum(int(count) for name, count in notes.items() if name.endswith("failure-count"))

    evicted = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
    for number, more in enumerate([{}, evicted, {}]):
        space.end(second, 137, **more)
        (second,) = space.pending(1)
        assert losses_of(second) == 1
        space.set_state(second, "Running", running)
        Path("log").write_text(
            f"2027-01-01T00:00:0{number}Z treering: milestone 0 0 {number + 1}\n"
        )
        space.wait_until(lambda pod=second: losses_of(pod) == 0)
    for pod in (first, second):
        space.end(pod, 0)
    assert "milestone" not in job.finish().stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
def test_a_signal_deletes_the_job(space, number):
    inherited = signal.signal(number, signal.SIG_DFL)  # a test run in the background ignores some
    job = space.submit()
    signal.signal(number, inherited)
    space.pending(2)
    job.process.send_signal(number)
    job.finish(status=128 + number)
    assert space.objects() == []


def test_the_secret_and_service_go_with_the_job_of_a_killed_submitter(space):
    job = space.submit()
    job.wait_for("created the job")
    job.process.kill()
    space.kubectl("delete", "job", "fit")
    space.wait_until(lambda: not space.objects())


def test_a_second_job_of_one_name_leaves_the_first_alone(space):
    first = space.submit()
    space.pending(2)
    before = {item["metadata"]["uid"] for item in space.objects()}
    assert "give another --jobname" in space.submit().finish(status=2).stderr
    assert {item["metadata"]["uid"] for item in space.objects()} == before
    space.kubectl("delete", "job", "fit")
    assert "the Job fit was deleted" in first.finish(status=1).stderr


def test_a_pod_that_no_node_takes(space):
    job = space.submit("--rejoin-timeout=1")
    assert "has had no running pod" in job.finish(status=1).stderr
    assert space.objects() == []


def test_an_image_that_cannot_exist(space):
    job = space.submit()
    job.wait_for("rank 0 is waiting: Unschedulable: no nodes")
    space.set_state(space.pending(2)[0], "Pending", {"waiting": {"reason": "InvalidImageName"}})
    assert "check the command and --kube-worker-image" in job.finish(status=2).stderr
    assert space.objects() == []


def test_pods_that_the_namespace_forbids(space):
    Path("root.yaml").write_text("spec: {template: {spec: {securityContext: {runAsUser: 0}}}}")
    job = space.submit("--kube-worker-template=root.yaml")
    job.wait_for("the Job cannot make its pods: .* violates PodSecurity")


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (yaml.dump({"spec": {"nonsense": 1}}), "spec.nonsense"),
        ("spec: [", "cannot read the template"),
    ],
    ids=["unknown field", "not YAML"],
)
def test_a_bad_template_leaves_nothing(space, template, words):
    Path("template.yaml").write_text(template)
    assert words in space.submit("--kube-worker-template=template.yaml").finish(status=2).stderr
    assert space.objects() == []


def test_a_namespace_that_does_not_exist(space):
    assert '"absent" not found' in space.submit("--kube-namespace=absent").finish(status=2).stderr
