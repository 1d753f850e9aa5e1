"""Which JobSets may have a StorageClass made."""

import json

import pytest

from slicewright.api import labels
from slicewright.core.storage.classes import plan_classes
from tests.support.training import disk
from tests.unit.scene import Scene, merged

OURS = "slicewright-hyperdisk-balanced-7000iops"
COPIES = {
    "the job's own": ({}, [OURS], [OURS]),
    "one in another namespace": ({"namespace": "other"}, [OURS], []),
    "one that names a class of another form": ({}, [OURS, "anything"], [OURS]),
}


@pytest.mark.parametrize(("metadata", "named", "made"), COPIES.values(), ids=list(COPIES))
def test_a_class_is_made_only_for_the_jobset_of_a_job(metadata, named, made):
    driver = {"kind": "CSIDriver", "metadata": {"name": "pd.csi.storage.gke.io"}}
    scene = Scene(objects=[driver], volumes=[disk()]).settle()
    spec = json.loads(scene.jobset["metadata"]["annotations"][labels.ATTEMPT_SPEC]) | {"storageClasses": named}
    annotations = {labels.ATTEMPT_SPEC: json.dumps(spec)}
    scene.remove(scene.jobset).put(merged(scene.jobset, {"metadata": metadata | {"annotations": annotations}}))
    assert [write.name for write in plan_classes(scene.snapshot) if write.body] == made
