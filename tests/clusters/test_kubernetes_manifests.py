"""What `dmlc-submit --cluster=kubernetes --dry-run` prints. It needs no cluster and no kubectl."""

import json
import os
import re
from pathlib import Path

import kube_pods
import pytest
import yaml
from harness import ROOT, Process

TRAIN = ["treering", "train", "--data", "train.csv"]
ODD_TEXT = ["a b: c", "#", "'\"\\", "two\nlines\r", "-x", "", "no", "1e3", "~", "é😀\x85\u2028\x1b"]


def submit(*options, command=TRAIN):
    words = ["--cluster=kubernetes", "-n", 4, "--kube-worker-image=treering:test", *options]
    return Process(*kube_pods.SUBMIT, *words, *command, PATH=Path("nothing").resolve())


def render(*options, command=TRAIN):
    text = submit("--dry-run", "--jobname=fit", *options, command=command).finish().stdout
    return list(yaml.safe_load_all(text))


def pod(job):
    return job["spec"]["template"]["spec"]


def worker(job):
    return pod(job)["containers"][0]


def variables(job):
    return {item["name"]: item.get("value", item.get("valueFrom")) for item in worker(job)["env"]}


def test_the_pods_find_pod_0_and_the_token():
    secret, service, job = render("--kube-namespace=ml")
    assert [item["kind"] for item in (secret, service, job)] == ["Secret", "Service", "Job"]
    assert {item["metadata"]["namespace"] for item in (secret, service, job)} == {"ml"}
    assert [job["spec"][name] for name in ("completions", "parallelism")] == [4, 4]
    assert service["spec"]["clusterIP"] == "None"
    assert service["spec"]["selector"] == job["spec"]["template"]["metadata"]["labels"]
    assert pod(job)["subdomain"] == service["metadata"]["name"]
    found = variables(job)
    assert (found["DMLC_TRACKER_URI"], found["DMLC_NUM_WORKER"]) == ("fit-0.fit", "4")
    assert found["TREERING_TOKEN"] == {"secretKeyRef": {"name": "fit", "key": "token"}}
    assert "job-completion-index" in found["DMLC_TASK_ID"]["fieldRef"]["fieldPath"]
    assert not {"TREERING_LAUNCHED", "JOB_COMPLETION_INDEX"} & set(found)


def test_each_job_has_its_own_name_and_token():
    secrets = [next(yaml.safe_load_all(submit("--dry-run").finish().stdout)) for _ in range(2)]
    assert len({secret["metadata"]["name"] for secret in secrets}) == 2
    assert len({secret["stringData"]["token"] for secret in secrets}) == 2


def test_a_given_token_is_only_in_the_secret():
    secret, *others = render("--env=TREERING_TOKEN=hush")
    assert secret["stringData"]["token"] == "hush"
    assert "hush" not in json.dumps(others)


def test_the_users_variables_are_only_in_the_secret():
    secret, service, job = render("--env=AWS_SECRET_ACCESS_KEY=hu$$h", "--env=PYTHONUNBUFFERED=")
    assert "hu$" not in json.dumps([service, job])
    assert len(variables(job)) == len(worker(job)["env"])
    for name, value in [("AWS_SECRET_ACCESS_KEY", "hu$$h"), ("PYTHONUNBUFFERED", "")]:
        source = variables(job)[name]["secretKeyRef"]
        assert (source["name"], secret["stringData"][source["key"]]) == ("fit", value)


@pytest.mark.parametrize("volumes", [[], ["--kube-volume=rows:/data:ro"]])
def test_a_training_whose_model_would_go_with_its_pods_is_refused(volumes):
    assert "give --kube-volume" in submit(*volumes).finish(status=2).stderr


def test_text_stays_text():
    odd = "".join(ODD_TEXT)
    secret, _, job = render(f"--env=ODD={odd}", command=["echo", *ODD_TEXT])
    assert worker(job)["command"] == ["echo", *ODD_TEXT]
    assert secret["stringData"]["env.ODD"] == odd


def test_text_that_only_kubernetes_would_misread_is_quoted():
    words = ["y", "N", "1e3", "1e+3", "0o17", "08", "0X1F", "1_0.e1", "---"]
    text = submit("--dry-run", command=["echo", *words]).finish().stdout
    assert [word for word in words if f'- "{word}"\n' not in text] == []


def test_dollars_are_hidden_from_the_kubelet():
    job = render("--env=TREERING_A=$(TREERING_TOKEN)", command=["echo", "$(HOME)", "$$", "$HOME"])[
        -1
    ]
    assert worker(job)["command"] == ["echo", "$$(HOME)", "$$$", "$HOME"]
    assert variables(job)["TREERING_A"] == "$$(TREERING_TOKEN)"


def test_job_options_reach_the_job_and_its_tracker():
    options = "--max-restarts=0 --min-workers=3 --timeout=5 --interface=net1 --ports=7000-7010"
    _, service, job = render(*options.split())
    assert (job["spec"]["backoffLimitPerIndex"], job["spec"]["maxFailedIndexes"]) == (0, 1)
    assert service["spec"]["ports"][0]["port"] == 7000
    assert variables(job).items() >= {
        ("DMLC_TRACKER_PORT", "7000"),
        ("TREERING_INTERFACE", "net1"),
        ("TREERING_MIN_WORKERS", "3"),
        ("TREERING_PORTS", "7000-7010"),
        ("TREERING_REJOIN_TIMEOUT", "1200"),
        ("TREERING_TIMEOUT", "5"),
    }


@pytest.mark.parametrize(
    ("cores", "memory", "limits"),
    [
        ("4", "512m", ["4", "512Mi"]),
        ("0.5", "1.5g", ["500m", "1536Mi"]),
        ("1.1", "4Gi", ["1100m", "4096Mi"]),
    ],
)
def test_cores_and_memory(cores, memory, limits):
    job = render(f"--worker-cores={cores}", f"--worker-memory={memory}")[-1]
    assert list(worker(job)["resources"]["limits"].values()) == limits


def test_equal_gpu_counts_make_one_job():
    _, _, job = render("--gpus-per-worker=2")
    assert worker(job)["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert variables(job)["TREERING_GPUS"] == "2"
    assert [mount["mountPath"] for mount in worker(job)["volumeMounts"]] == ["/dev/shm"]


def test_unequal_gpu_counts_make_a_job_each():
    jobs = render("--gpus-per-worker=1,3,0,1")[2:]
    limits = [worker(job).get("resources", {}).get("limits", {}) for job in jobs]
    assert [limit.get("nvidia.com/gpu") for limit in limits] == ["1", "3", None, "1"]
    assert [variables(job).get("JOB_COMPLETION_INDEX") for job in jobs] == [None, "1", "2", "3"]
    assert [variables(job)["DMLC_TASK_ID"] for job in jobs[1:]] == ["1", "2", "3"]
    assert {variables(job)["DMLC_TRACKER_URI"] for job in jobs} == {"fit-0-0.fit"}
    assert jobs[0]["metadata"]["name"] == "fit-0"


def test_the_first_writable_volume_is_the_working_folder():
    job = render("--kube-volume=rows:/my rows:ro", "--kube-volume=out", "--kube-volume=out:/b")[-1]
    claims = {v["name"]: v["persistentVolumeClaim"]["claimName"] for v in pod(job)["volumes"]}
    mounts = [
        (claims[m["name"]], m["mountPath"], m["readOnly"]) for m in worker(job)["volumeMounts"]
    ]
    assert mounts == [("rows", "/my rows", True), ("out", "/data", False), ("out", "/b", False)]
    assert [v["persistentVolumeClaim"]["readOnly"] for v in pod(job)["volumes"]] == [True, False]
    assert worker(job)["workingDir"] == "/data"


def test_a_template_adds_and_overrides_but_keeps_what_makes_the_job():
    container = {"name": "x", "image": "x", "args": ["x"], "env": [{"name": "A", "value": "1"}]}
    theirs = {
        "restartPolicy": "OnFailure",
        "securityContext": {"runAsUser": 7},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "containers": [container, {"name": "sidecar", "image": "s"}],
    }
    template = {"metadata": {"name": "x"}, "spec": {"parallelism": 1, "template": {"spec": theirs}}}
    Path("template.json").write_text(json.dumps(template))
    expected = render("--gpus-per-worker=1")[-1]
    pod(expected)["securityContext"]["runAsUser"] = 7
    pod(expected)["tolerations"] += theirs["tolerations"]
    pod(expected)["containers"] += theirs["containers"][1:]
    worker(expected)["env"] += container["env"]
    assert render("--gpus-per-worker=1", "--kube-worker-template=template.json")[-1] == expected


@pytest.mark.parametrize("text", ["[]", '{"kind": "Pod"}', '{"containers": []}', '{"spec": 1}'])
def test_a_template_must_be_a_job(text):
    Path("template.json").write_text(text)
    job = submit("--dry-run", "--kube-worker-template=template.json").finish(status=2)
    assert "template.json is not shaped like a Job" in job.stderr


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--kube-worker-image=", "give --kube-worker-image"),
        ("--kube-worker-template=absent.yaml", "cannot read the template absent.yaml"),
        ("--kube-server-image=x", "parameter servers"),
        ("--jobname=My_Job", "cannot be a host name"),
        ("--jobname=" + "a" * 51, "up to 50"),
        ("--num-workers=10001", "from 1 to 10000"),
        ("--min-workers=5", "--min-workers takes a whole number from 1 to 4"),
        ("--max-restarts=-1", "--max-restarts takes"),
        ("--timeout=0", "--timeout takes"),
        ("--rejoin-timeout=nan", "--rejoin-timeout takes"),
        ("--gpus-per-worker=1,3", "one for each of 4"),
        ("--worker-cores=many", "--worker-cores takes"),
        ("--worker-memory=4", "such as 512m or 4g"),
        ("--ports=80-90", "from 1024 up"),
        ("--kube-volume=claim:relative", "CLAIM:/PATH"),
        ("--kube-volume=other:/data/", "two volumes are at /data"),
        ("--env=DMLC_TASK_ID=1", "cannot set DMLC_TASK_ID"),
        ("--env=A B=1", "cannot be the name"),
        (os.fsdecode(b"--env=A=\xff"), "not UTF-8"),
    ],
    ids=ascii,
)
def test_bad_options(option, words):
    job = submit("--dry-run", "--kube-volume=claim", option).finish(status=2)
    assert words in job.stderr
    assert job.stdout == ""


def test_without_kubectl():
    job = submit("--kube-volume=claim").finish(status=2)
    assert "cannot find kubectl; install it" in job.stderr


def test_the_test_pods_are_what_dmlc_submit_makes():
    stored = {path: path.read_text() for path in kube_pods.FOLDER.iterdir()}
    fresh = {pods.path: pods.manifest() for pods in [kube_pods.CPU, *kube_pods.GPU]}
    assert stored == fresh, "run jenkins/kube_pods.py"


def test_the_test_pods_have_the_layouts_of_the_distributed_test():
    source = (ROOT / "tests" / "distributed" / "test_classic.py").read_text()
    layouts = json.loads(re.search(r"^LAYOUTS = (.*)", source, re.MULTILINE)[1])
    assert [json.loads(f"[{pods.gpus}]") for pods in kube_pods.GPU] == layouts


def test_the_image_has_the_user_of_the_pods():
    context = pod(render()[-1])["securityContext"]
    user = f"USER {context['runAsUser']}:{context['runAsGroup']}"
    assert user in (ROOT / "Dockerfile").read_text().splitlines()
