"""Rendezvous, fast networks and Pathways, as decided from a snapshot."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slicewright.api.reasons import Refusal
from slicewright.api.spec import JobSpec
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.nodes import build_node
from tests.support.objects import A3_HIGH, CPU, V6E_2X2, V6E_4X4
from tests.support.snapshots import chips_of
from tests.support.training import (
    A4X,
    FLEET,
    RDMA,
    RDMA_NETWORKS,
    VPCS,
    container,
    disk,
    environment,
    networks,
    pod_of,
    render,
)

H100 = {"accelerator": "h100-80gb-8", "nodes": 2}
H200 = {"accelerator": "h200-141gb-8", "nodes": 2}
GB200 = {"accelerator": "gb200-4", "nodes": 2}
SCRATCH = {"scratchLocation": "gs://acme/tmp"}
PATHWAYS = {"accelerator": "v6e-16", "pathways": SCRATCH}
HOST, SLICE = "batch.kubernetes.io/job-completion-index", "jobset.sigs.k8s.io/job-index"


def slow(objects):
    attempt_spec = json.loads(objects[-1]["metadata"]["annotations"]["slicewright.dev/ticket"])
    return attempt_spec.get("warnings", {}).get("SlowNetwork", ["", ""])[1]


def namespace(level):
    return {
        "kind": "Namespace",
        "metadata": {"name": "default", "labels": {"pod-security.kubernetes.io/enforce": level}},
    }


RANKS = {
    "GPU hosts": (H100, {"NODE_RANK": HOST, "NNODES": "2", "PET_NPROC_PER_NODE": "8"}),
    "one slice": ({"accelerator": "v6e-16"}, {"NODE_RANK": HOST, "SLICE_INDEX": "0", "NNODES": "4"}),
    "slices of one host": ({"accelerator": "v6e-4", "slices": 3}, {"NODE_RANK": SLICE, "HOST_INDEX": "0"}),
    "slices of many hosts": ({"accelerator": "v6e-16", "slices": 2}, {"NODE_RANK": None, "PET_RDZV_BACKEND": "c10d"}),
    "one pod": ({"accelerator": "n2-standard-32"}, {"PET_NODE_RANK": "0", "PET_NNODES": "1"}),
}


@pytest.mark.parametrize(("spec", "expected"), RANKS.values(), ids=list(RANKS))
def test_ranks(spec, expected):
    env = environment(pod_of(render(spec)))
    assert {name: env.get(name) for name in expected} == expected
    assert not [name for name in env if name.startswith(("TPU_", "MEGASCALE_"))]
    assert not [value for value in env.values() if "$(" in value]


@pytest.mark.parametrize("through_template", [False, True])
def test_the_users_variables_win_and_can_use_ours(through_template):
    values = {
        "PORT": "1234",
        "MASTER_PORT": "$(PORT)",
        "NCCL_ALGO": "Tree",
        "SIZE": "$(PET_NNODES)",
        "TEXT": 'a: "b"\n{',
    }
    env = [{"name": name, "value": value} for name, value in values.items()]
    spec = (
        {"podTemplate": {"spec": {"containers": [{"name": "main", "env": env}]}}} if through_template else {"env": env}
    )
    pod = pod_of(render(H100 | spec))
    expected = {"MASTER_PORT": "1234", "PET_MASTER_PORT": "1234", "NCCL_ALGO": "Tree", "SIZE": "2", "TEXT": 'a: "b"\n{'}
    assert expected.items() <= environment(pod).items()
    assert len(container(pod)["env"]) == len(environment(pod))


NETWORKS = {
    "the first four of eight": (H100, VPCS + RDMA_NETWORKS, VPCS[:4]),
    "numbers in their order": (H100, ["n-10", "n-9", "n-11", "n-8"], ["n-8", "n-9", "n-10", "n-11"]),
    "the set of the right size": (
        H100,
        [*VPCS, "x-0-s", "x-1-s", "x-2-s", "x-3-s"],
        ["x-0-s", "x-1-s", "x-2-s", "x-3-s"],
    ),
    "names without numbers": (H100, ["red", "green", "blue", "grey"], ["blue", "green", "grey", "red"]),
    "no guess between two sets": (H100, [f"{stem}{n}" for stem in "ab" for n in range(4)], []),
    "too few": (H100, VPCS[:3], []),
    "RDMA beside others": (H200, ["gvnic-1", *VPCS, *RDMA_NETWORKS], RDMA_NETWORKS),
    "no others in place of RDMA": (H200, VPCS, []),
}


@pytest.mark.parametrize(("spec", "present", "expected"), NETWORKS.values(), ids=list(NETWORKS))
def test_networks_are_found(spec, present, expected):
    objects = render(spec, FLEET | {"networks": ["default", *present]})
    assert networks(pod_of(objects)) == expected
    assert bool(slow(objects)) == (not expected)


def test_a_network_is_known_as_rdma_by_its_parameters():
    objects = []
    for name in (f"fast{index}" for index in range(8)):
        objects += [
            {
                "kind": "Network",
                "metadata": {"name": name},
                "spec": {"type": "Device", "parametersRef": {"name": name}},
            },
            {"kind": "GKENetworkParamSet", "metadata": {"name": name}, "spec": {"deviceMode": "RDMA"}},
        ]
    assert networks(pod_of(render(H200, FLEET | {"networks": VPCS}, objects))) == [f"fast{n}" for n in range(8)]


def test_nodes_that_list_their_networks_decide():
    (pool,) = parse_fleet({"pools": [A3_HIGH]}).node_pools()
    nodes = [build_node(pool, index) for index in range(2)]
    for node in nodes:
        node["status"]["allocatable"] |= {f"networking.gke.io.networks/{name}.IP": "1" for name in VPCS[4:]}
    assert networks(pod_of(render(H100, objects=nodes))) == VPCS[4:]
    assert "its nodes have none" in slow(render(H200, objects=nodes))


LACKS = {
    "installer": (H100, {"daemonSets": ["device-injector"]}, [], "TCPX needs the DaemonSet nccl-tcpx-installer."),
    "injector": (H100, {"daemonSets": ["nccl-tcpx-installer"]}, [], "TCPX needs the DaemonSet device-injector."),
    "host paths": (H200, {}, [namespace("baseline")], "enforces Pod Security level baseline"),
    "host network": (H100 | {"podTemplate": {"spec": {"hostNetwork": True}}}, {}, [], "without hostNetwork"),
    "device drivers": (GB200, {"deviceClasses": []}, [], "NVIDIA's DRA driver"),
}


@pytest.mark.parametrize(("spec", "fleet", "objects", "words"), LACKS.values(), ids=list(LACKS))
def test_a_missing_prerequisite_is_named_and_left_out(spec, fleet, objects, words):
    made = render(spec, FLEET | fleet, objects)
    assert words in slow(made)
    assert slow(made).startswith("The job is on the slow network")
    assert pod_of(made) == pod_of(render(spec | {"fabric": "None"}, FLEET | fleet, objects))


@pytest.mark.parametrize("change", [{"nodes": 1}, {"gpusPerNode": 4}, {"fabric": "None"}], ids=str)
def test_jobs_that_get_no_fabric_and_no_warning(change):
    objects = render(H100 | change)
    assert not slow(objects)
    assert "initContainers" not in pod_of(objects)["spec"]


def test_nvlink_and_rdma_do_not_need_each_other():
    objects = render(GB200, FLEET | {"deviceClasses": [RDMA]})
    assert [each["name"] for each in pod_of(objects)["spec"]["resourceClaims"]] == ["rdma"]
    assert "NVLink needs" in slow(objects)


def test_a_job_larger_than_an_nvlink_domain_does_not_wait_for_one():
    annotations = pod_of(render(GB200 | {"nodes": 3}, FLEET | {"pools": [A4X]}))["metadata"]["annotations"]
    assert "kueue.x-k8s.io/podset-required-topology" not in annotations


@pytest.mark.parametrize(("images", "ending"), [({}, ":v2.0.15"), ({"tcpx-daemon": "mine:v1"}, "mine:v1")])
def test_the_sidecar_follows_the_installer_unless_it_is_set(images, ending):
    pod = {"containers": [{"image": "mirror.example/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev:v3.1.12"}]}
    installer = {"kind": "DaemonSet", "metadata": {"name": "plugin"}, "spec": {"template": {"spec": pod}}}
    made = render(H100, FLEET | {"daemonSets": ["device-injector"]}, [installer], images)
    assert container(pod_of(made), "tcpx-daemon")["image"].endswith(ending)


def test_pathways_takes_every_field_of_the_pod():
    template = {
        "metadata": {"annotations": {"team": "a"}},
        "spec": {
            "nodeSelector": {"rack": "7"},
            "containers": [
                {"name": "pathways-worker", "env": [{"name": "LIBTPU_INIT_ARGS", "value": "x"}]},
                {"name": "pathways-proxy", "resources": {"requests": {"cpu": "1"}}},
            ],
        },
    }
    objects = render(
        PATHWAYS
        | {"serviceAccountName": "me", "imagePullSecrets": [{"name": "key"}], "podTemplate": template}
        | {"resources": {"requests": {"cpu": 3}}, "env": [{"name": "JAX_PLATFORMS", "value": "cpu,proxy"}]}
        | {"volumes": [{"name": "data", "mountPath": "/data", "bucket": "gs://acme"}]}
        | {"pathways": SCRATCH | {"proxyArgs": ["--gcs_scratch_location=gs://b/c d"]}}
    )
    head, worker = pod_of(objects, 0), pod_of(objects)
    for pod, name in ((head, "main"), (worker, "pathways-worker")):
        assert (pod["spec"]["serviceAccountName"], pod["spec"]["imagePullSecrets"]) == ("me", [{"name": "key"}])
        assert {"team": "a", "gke-gcsfuse/volumes": "true"}.items() <= pod["metadata"]["annotations"].items()
        assert {"name": "data", "mountPath": "/data"} in container(pod, name)["volumeMounts"]
        assert [each["name"] for each in pod["spec"]["containers"]] == [name]
    assert container(head)["resources"]["requests"] == {"cpu": "3"}
    assert environment(head)["JAX_PLATFORMS"] == "cpu,proxy"
    assert environment(worker, "pathways-worker")["LIBTPU_INIT_ARGS"] == "x"
    proxy = container(head, "pathways-proxy")
    assert (proxy["resources"]["requests"]["cpu"], proxy["restartPolicy"]) == ("1", "Always")
    assert [flag for flag in proxy["args"] if "scratch" in flag] == ["--gcs_scratch_location=gs://b/c d"]
    assert ("rack" in worker["spec"]["nodeSelector"], "nodeSelector" in head["spec"]) == (True, False)


REFUSED = {
    "GPUs": (H100, "InvalidSpec", "does not run on h100-80gb-8"),
    "a GPU fallback": ({"fallbacks": [{"accelerator": "l4"}]}, "InvalidSpec", "does not run on l4"),
    "more elastic slices than slices": ({"pathways": {"elasticSlices": 2}}, "InvalidSpec", "has 1 slice"),
    "a command when headless": ({"pathways": {"headless": True}, "command": ["x"]}, "InvalidSpec", "use command"),
    "a disk for each pod": ({"volumes": [disk()]}, "InvalidVolume", "Use a bucket"),
    "a head larger than any node": ({"resources": {"requests": {"cpu": 30}}}, "PodTooLarge", "36 CPUs"),
    "a head with no node": ({"pathways": SCRATCH | {"headNodeSelector": {"a": "b"}}}, "NoMatchingHardware", "CPU node"),
    "no scratch folder": ({"pathways": {}}, "InvalidSpec", "scratchLocation is required"),
    "a blank one": ({"pathways": {"scratchLocation": " "}}, "InvalidSpec", "is no Cloud Storage folder"),
}


@pytest.mark.parametrize(("change", "reason", "words"), REFUSED.values(), ids=list(REFUSED))
def test_pathways_refuses(change, reason, words):
    refusal = render(PATHWAYS | change, FLEET | {"pools": [CPU, V6E_2X2, V6E_4X4]})
    assert refusal.reason == reason
    assert words in refusal.message


def test_empty_pathways_changes_the_work_and_defaults_do_not():
    def work(**fields):
        return JobSpec.model_validate({"accelerator": "v6e-16", "image": "x"} | fields).versions()[0]

    assert work() == work(fabric="Auto", volumes=[]) != work(pathways={}) == work(pathways={"headless": False})


JUNK = st.sampled_from(
    [None, 1, "x", [], {}, [{}], {"$patch": "delete"}, {"$patch": "replace"}, [{"name": []}], {"claimName": []}]
)
NAMES = st.sampled_from(["main", "pathways-worker", "pathways-proxy", "tcpx-daemon", "data"])
ITEM_FIELDS = ["env", "resources", "securityContext", "volumeMounts", "csi", "persistentVolumeClaim"]
ITEMS = st.fixed_dictionaries(
    {"name": NAMES}, optional=dict.fromkeys(ITEM_FIELDS, JUNK) | {"$patch": st.just("delete")}
)
LISTS = dict.fromkeys(["containers", "initContainers", "volumes"], st.lists(ITEMS, max_size=2) | JUNK)
POD = st.fixed_dictionaries(
    {}, optional=LISTS | dict.fromkeys(["securityContext", "tolerations", "nodeSelector"], JUNK)
)
BUCKET = {"volumes": [{"name": "data", "mountPath": "/data", "bucket": "gs://acme"}]}
MACHINE_TYPE, TOPOLOGY = "node.kubernetes.io/instance-type", "cloud.google.com/gke-tpu-topology"
GPU_SELECTOR = {MACHINE_TYPE: "a3-highgpu-8g", "cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}
TPU_SELECTOR = {
    MACHINE_TYPE: "ct6e-standard-4t",
    TOPOLOGY: "4x4",
    "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
}
HARDWARE = [(H100, "nvidia.com/gpu", 8, GPU_SELECTOR), (PATHWAYS, "google.com/tpu", 4, TPU_SELECTOR)]
# These are well-formed, and aim at the chips and the selector.
AMOUNTS = st.sampled_from([{"nvidia.com/gpu": 1}, {"nvidia.com/gpu": None}, {"google.com/tpu": 1}, {"memory": "1Gi"}])
RESOURCES = AMOUNTS.map(lambda amounts: {"requests": amounts, "limits": amounts})
SELECTORS = [None, {"$patch": "replace"}, {"team": "a"}, {MACHINE_TYPE: None}, {MACHINE_TYPE: "x"}, {TOPOLOGY: "2x2"}]
AIMED = st.fixed_dictionaries(
    {},
    optional={
        "containers": st.lists(st.fixed_dictionaries({"name": NAMES, "resources": RESOURCES}), max_size=1),
        "nodeSelector": st.sampled_from(SELECTORS),
    },
)
TEMPLATES = st.fixed_dictionaries({"spec": POD | JUNK}, optional={"metadata": JUNK}) | st.fixed_dictionaries(
    {"spec": AIMED}
)


def test_any_pod_template_gives_a_jobset_or_a_refusal():
    fleet, built = FLEET | {"pools": [CPU, V6E_4X4, A3_HIGH]}, []

    @settings(max_examples=200)
    @given(st.sampled_from(HARDWARE), TEMPLATES, st.sampled_from(["privileged", "restricted"]))
    def check(hardware, template, level):
        spec, resource, chips, selector = hardware
        made = render(spec | BUCKET | {"podTemplate": template}, fleet, [namespace(level)])
        if isinstance(made, Refusal):
            assert made.remedy
            return
        worker = pod_of(made)["spec"]
        assert chips_of(worker, resource) == chips
        assert selector.items() <= worker["nodeSelector"].items()
        built.append(resource)

    check()
    assert built.count("nvidia.com/gpu") >= 15
    assert built.count("google.com/tpu") >= 15
