"""Volumes, as decided from a snapshot."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slicewright.api.disks import IDENTITY_LABELS, DiskIdentity
from slicewright.api.spec import JobSpec
from slicewright.core.model.snapshot import Snapshot
from slicewright.core.request.training_checks import check_training
from slicewright.core.storage.retained import plan_retained
from slicewright.views.storage import CLAIMS, DISKS, Claim, Disk
from tests.support.objects import A3_HIGH
from tests.support.training import FLEET, disk, pod_of, render, shared_claim

V6E = {"accelerator": "v6e-16"}
FUSE = "gcsfuse.csi.storage.gke.io"


def volume(**fields):
    return {"name": "data", "mountPath": "/data"} | fields


MISTAKES = {
    "too small": ([disk(size="3Gi")], "4Gi to 64Ti"),
    "too large": ([disk(size="65Ti")], "4Gi to 64Ti"),
    "no unit": ([disk(size=100)], "with the unit"),
    "no number": ([disk(size="big")], "size big"),
    "too many IOPS for the size": (
        [disk(size="10Gi", iops=7000)],
        "3000 to 5000 IOPS, not 7000. Set iops within that, or size to at least 14Gi",
    ),
    "too few IOPS": ([disk(iops=2999)], "3000 to 50000 IOPS"),
    "the fixed IOPS of a tiny disk": ([disk(size="4Gi", iops=3000)], "exactly 2000 IOPS"),
    "too fast for the default IOPS": ([disk(throughputMiBps=901)], "3600 IOPS takes 140 to 900 MiB/s"),
    "too slow for the IOPS": ([disk(iops=50000, throughputMiBps=195)], "196 to 2400 MiB/s"),
    "one name twice": ([disk(), disk() | {"mountPath": "/b"}], "2 volumes have the name data"),
    "one path in two spellings": ([disk(), disk("b") | {"mountPath": "//data/"}], "2 volumes have the mountPath /data"),
    "a relative path": ([disk() | {"mountPath": "data"}], "full path"),
    "a name of ours": ([disk("slicewright-shm")], "are taken"),
    "an empty read-only disk": ([disk() | {"readOnly": True}], "Remove readOnly"),
    "no source": ([volume()], "one source"),
    "another cloud's bucket": ([volume(bucket="s3://acme/x")], "'s3://acme/x' is no Cloud Storage bucket"),
    "a prefix that would be a mount option": ([volume(bucket="gs://acme/a,uid=0")], "comma"),
}


@pytest.mark.parametrize(("volumes", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_mistakes_are_final_and_say_what_is_allowed(volumes, words):
    refusal = render(V6E | {"volumes": volumes})
    assert (refusal.reason, refusal.final) == ("InvalidVolume", True)
    assert words in refusal.message


@pytest.mark.parametrize("name", ["v4-8", "v5litepod-16", "v5p-8", "l4", "a100-80gb-8", "t4-1", "n2-standard-32"])
def test_machines_that_cannot_attach_the_disk_are_refused_even_as_fallbacks(name):
    for spec in ({"accelerator": name}, V6E | {"fallbacks": [{"accelerator": name}]}):
        refusal = render(spec | {"volumes": [disk()]})
        assert refusal.final
        assert refusal.message.startswith(f"{name} machines cannot attach Hyperdisk Balanced. Use a bucket")


@given(st.integers(6, 400), st.integers(2000, 160_000), st.integers(140, 2400))
def test_exactly_googles_figures_pass(gib, iops, throughput):
    volumes = [disk(size=f"{gib}Gi", iops=iops, throughputMiBps=throughput)]
    spec = JobSpec.model_validate(V6E | {"image": "x", "volumes": volumes})
    allowed = 3000 <= iops <= 500 * gib and iops / 256 <= throughput <= iops / 4
    assert allowed == (not list(check_training(spec, ())))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (disk(size="100 GiB"), disk()),
        (disk(size="100gi") | {"mountPath": " /data/"}, disk()),
        (disk(size="100GB"), disk(size="100G")),
        (volume(bucket=" GS://acme/My Data/ "), volume(bucket="gs://acme/My Data")),
        (volume(bucket="acme"), volume(bucket="gs://acme")),
    ],
)
def test_input_as_people_type_it(typed, clean):
    assert render(V6E | {"volumes": [typed]})[-1] == render(V6E | {"volumes": [clean]})[-1]


CLAIMS_REFUSED = {
    "missing": ([], "ClaimNotFound", "no PersistentVolumeClaim data in namespace default"),
    "for one host": (shared_claim("data", "ReadWriteOnce"), "ClaimNotShareable", "4 pods cannot share it"),
    "shareable only for reading": (
        shared_claim("data", "ReadWriteOnce", "ReadOnlyMany"),
        "ClaimNotShareable",
        "Set readOnly",
    ),
    "unbound": ([shared_claim("data", "ReadWriteMany")[1] | {"status": {}}], "VolumeNotReady", "is Pending"),
    "in another zone": (shared_claim("data", "ReadOnlyMany", zone="far-a"), "NoMatchingHardware", "claim data (far-a)"),
}


@pytest.mark.parametrize(("objects", "reason", "words"), CLAIMS_REFUSED.values(), ids=list(CLAIMS_REFUSED))
def test_claims_that_keep_the_job_waiting(objects, reason, words):
    refusal = render(V6E | {"volumes": [volume(claimName="data")]}, objects=objects)
    assert (refusal.reason, refusal.final) == (reason, False)
    assert words in refusal.message


def test_one_pod_may_use_a_claim_for_one_host():
    made = render(
        {"accelerator": "v6e-4", "volumes": [volume(claimName="data")]}, objects=shared_claim("data", "ReadWriteOnce")
    )
    assert pod_of(made)["spec"]["volumes"][-1] == {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}


def test_a_read_only_claim_is_mounted_so_unasked():
    made = render(V6E | {"volumes": [volume(claimName="data")]}, objects=shared_claim("data", "ReadOnlyMany"))
    assert pod_of(made)["spec"]["volumes"][-1]["persistentVolumeClaim"] == {"claimName": "data", "readOnly": True}


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": [volume(bucket="gs://acme")]},
        {"volumes": [volume(claimName="data")]},
        {"podTemplate": {"spec": {"volumes": [{"name": "x", "persistentVolumeClaim": {"claimName": "data"}}]}}},
        {"podTemplate": {"spec": {"volumes": [{"name": "x", "csi": {"driver": FUSE}}]}}},
    ],
)
def test_a_bucket_brings_its_annotation_and_needs_its_driver_however_it_is_named(spec):
    objects = shared_claim("data", "ReadWriteMany", driver=FUSE)
    assert pod_of(render(V6E | spec, objects=objects))["metadata"]["annotations"]["gke-gcsfuse/volumes"] == "true"
    assert render(V6E | spec, FLEET | {"csiDrivers": []}, objects).reason == "StorageDriverMissing"


def test_retained_disks_need_one_zone_that_holds_the_whole_job():
    quota = {"pools": [A3_HIGH | {"nodes": 3, "zones": ["z-b", "z-a"]}]}
    spec = {"accelerator": "h100-80gb-8", "nodes": 2, "volumes": [disk(retain=True)]}
    assert "'topology.kubernetes.io/zone', 'operator': 'In', 'values': ['z-b']" in str(pod_of(render(spec, quota)))
    assert "in one zone" in render(spec | {"nodes": 3}, quota).message


@pytest.mark.parametrize(("figures", "warned"), [({}, False), ({"iops": 7000}, True)])
def test_new_figures_for_a_retained_disk_bring_a_warning(figures, warned):
    kept, _ = shared_claim("kept", "ReadWriteOnce")
    kept["metadata"]["labels"] = dict(zip(IDENTITY_LABELS, ("default", "train", "data", "0-0"), strict=True))
    kept["spec"]["storageClassName"] = "slicewright-hyperdisk-balanced"
    made = render(V6E | {"volumes": [disk(retain=True, **figures)]}, objects=[kept])
    assert ("DisksUnchanged" in str(made[-1]["metadata"])) == warned


SEAT = DiskIdentity("a", "train", "data", "0-0")
NEW = Claim(namespace="a", name="new", uid="new", identity=SEAT, node="n1")
OLD = Claim(namespace="a", name="old", uid="old", identity=SEAT, disk="pv", deleting=True)
ORDER = Claim(namespace="a", name="new.new", uid="order", provisions_disk=True, node="n1")
KEPT = Disk(name="pv", identity=SEAT, holder="old")
STEPS = {
    "nothing before a node is chosen": ([Claim(namespace="a", name="new", identity=SEAT)], [], []),
    "a first disk is ordered": ([NEW], [], ["create new.new"]),
    "and waited for": ([NEW, ORDER], [], []),
    "and handed over": ([NEW, ORDER], [Disk(name="pv", holder="order", bound=True)], ["patch pv"]),
    "and its order removed": ([NEW, ORDER], [Disk(name="pv", identity=SEAT, holder="new")], ["delete new.new"]),
    "an order that lost its node is removed": (
        [NEW, Claim(namespace="a", name="new.new", provisions_disk=True)],
        [],
        ["delete new.new"],
    ),
    "a claim of someone else's is left alone": (
        [NEW, Claim(namespace="a", name="new.new", uid="x")],
        [Disk(name="pv", holder="x")],
        [],
    ),
    "a free disk goes to its rank": ([NEW], [KEPT], ["patch pv"]),
    "never while the last pod has it": ([NEW, OLD], [KEPT], []),
    "and to one claim only": (
        [NEW, Claim(namespace="a", name="twin", uid="twin", identity=SEAT)],
        [KEPT],
        ["patch pv"],
    ),
    "never to another namespace": ([NEW], [Disk(name="pv", identity=SEAT._replace(namespace="b"))], ["create new.new"]),
}


@pytest.mark.parametrize(("claims", "disks", "expected"), STEPS.values(), ids=list(STEPS))
def test_retained_disks(claims, disks, expected):
    views = {CLAIMS: {f"a/{each.name}": each for each in claims}, DISKS: {each.name: each for each in disks}}
    writes = plan_retained(Snapshot(views=views))
    assert [f"{'create' if w.body else 'patch' if w.patch else 'delete'} {w.name}" for w in writes] == expected
