"""The chart and the manifests on a real API server, and what their roles allow."""

import shutil

import yaml

from slicewright.lab import kind
from slicewright.lab.addons import OPERATOR_NAMESPACE as SYSTEM
from slicewright.lab.addons import RBAC
from slicewright.lab.api import Connection, wait_until
from slicewright.lab.fleet import parse_fleet
from slicewright.lab.layout import LabDir
from slicewright.lab.nodes import REAL
from slicewright.lab.plane import Options
from slicewright.lab.tools import tool
from tests.support import cleanup
from tests.support.checks import outcomes
from tests.support.objects import V6E_2X2, pod
from tests.support.ports import Port
from tools.deploy import CHART, DEPLOY

CRDS = DEPLOY.parent / "crds"
OPERATOR = f"system:serviceaccount:{SYSTEM}:slicewright"


def allowed(cluster, user, verb, resource, group="slicewright.dev", **more):
    plural, _, part = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": plural, "subresource": part, "namespace": cluster.namespace}
    review = {"kind": "SubjectAccessReview", "metadata": {}, "spec": {"user": user}}
    review["spec"]["resourceAttributes"] = attributes | more
    return cluster.create(review, dry_run=True)["status"]["allowed"]


def test_the_operator_reads_no_secret_and_edits_no_schedule_or_node(cluster):
    for verb in ("get", "list", "watch", "create"):
        assert not allowed(cluster, OPERATOR, verb, "secrets", "")
    for verb in ("update", "patch"):
        assert not allowed(cluster, OPERATOR, verb, "cronacceleratorjobs")
        assert not allowed(cluster, OPERATOR, verb, "nodes", "", namespace="")
    leases = (cluster, OPERATOR, "update", "leases", "coordination.k8s.io")
    assert allowed(*leases, namespace=SYSTEM, name="slicewright")
    assert not allowed(*leases, namespace=SYSTEM, name="other")
    assert not allowed(*leases, namespace="kube-system", name="slicewright")


def test_the_built_in_roles_cover_jobs_and_schedules(cluster):
    for role in ("view", "edit", "admin"):
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
        for resource in ("acceleratorjobs", "cronacceleratorjobs"):
            cluster.wait_for(lambda role=role, resource=resource: allowed(cluster, role, "list", resource))
            assert allowed(cluster, role, "create", resource) == (role != "view")
            assert not allowed(cluster, role, "update", f"{resource}/status")


def without_the_labs_roles(cluster):
    roles = [each for each in yaml.safe_load_all(RBAC.read_text()) if each["kind"] != "Namespace"]
    for each in roles:
        cluster.delete(each["kind"], each["metadata"]["name"], SYSTEM)


def run_as_deployed(cluster):
    """No container runs here, so the pod is only admitted, and its arguments go to a local process."""
    template = cluster.get("Deployment", "slicewright", SYSTEM)["spec"]["template"]
    assert cluster.get("Namespace", SYSTEM)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    metadata = {"name": "admitted", "namespace": SYSTEM}
    cluster.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"]}, dry_run=True)
    (container,), port = template["spec"]["containers"], Port()
    cluster.operator.use_token(cluster.kubectl("create", "token", "slicewright", "-n", SYSTEM).stdout.strip())
    cluster.operator.start(*(each for each in container["args"][1:] if "-address=" not in each), *port.flags)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert port.get(container[probe]["httpGet"]["path"])[0] == 200


def test_installing_upgrading_and_removing_leave_a_job_running_and_nothing_stuck(private_lab):
    cluster = private_lab(operator=False, crds=False)
    without_the_labs_roles(cluster)
    cluster.add_pools(V6E_2X2 | {"nodes": 2})

    def helm(*arguments):
        return cluster.run(tool("helm"), *arguments, "--namespace", SYSTEM)

    assert "Warning" not in helm("install", "slicewright", CHART, "--set=monitoring.dashboard=true").stderr
    run_as_deployed(cluster)
    for name in ("train", "doomed"):
        cluster.wait_for(lambda name=name: cluster.submit(name, accelerator="v6e-4"))
        cluster.wait_job(name, "Running")
    pods = cluster.pods("train")
    helm("upgrade", "slicewright", CHART, "--set=namespaceSelector=!blocked")
    cluster.operator.stop()
    run_as_deployed(cluster)
    cluster.wait_for(lambda: cluster.list("ClusterQueue")[0]["spec"]["namespaceSelector"])

    cluster.operator.stop()
    helm("upgrade", "slicewright", CHART, "--set=crds.install=false")
    helm("upgrade", "slicewright", CHART, "--set=crds.install=true")
    helm("uninstall", "slicewright")
    assert not cluster.find("ClusterRole", "slicewright")
    cluster.kubectl("delete", "ajob", "doomed", "--cascade=foreground", "--timeout=60s")
    assert cluster.pods("train") == pods

    cluster.kubectl("apply", "-f", CRDS)
    assert "violate" not in cluster.kubectl("apply", "-k", DEPLOY).stderr
    assert cluster.kubectl("diff", "-k", DEPLOY).stdout == ""
    run_as_deployed(cluster)
    cluster.operator.stop()
    cluster.kubectl("delete", "-k", DEPLOY, "--timeout=60s")
    assert not cluster.find("ClusterRole", "slicewright")
    assert cluster.job("train")["status"]["phase"] == "Running"
    assert cluster.pods("train") == pods
    cluster.finish_pods("train")
    cluster.kubectl("apply", "--server-side", "-k", DEPLOY)
    run_as_deployed(cluster)
    assert outcomes(cluster.wait_job("train", "Succeeded")) == [("Succeeded", "Completed")]

    # The full removal of docs/install.md.
    cluster.operator.stop()
    cluster.kubectl("delete", "cajob,ajob", "--all", "-A", "--cascade=foreground", "--timeout=60s")
    ours = ("-A", "-l", "app.kubernetes.io/managed-by=slicewright")
    kinds = "localqueues,clusterqueues,resourceflavors,topologies,admissionchecks,provisioningrequestconfigs"
    cluster.kubectl("delete", kinds + ",storageclasses", *ours, "--timeout=60s")
    cluster.kubectl("delete", "-f", CRDS, "--timeout=60s")
    assert cluster.kubectl("get", kinds + ",jobsets,pods", *ours).stdout == ""


def test_a_first_installation_with_kubectl_runs_a_job(private_lab):
    cluster = private_lab(operator=False, crds=False)
    without_the_labs_roles(cluster)
    cluster.add_pools(V6E_2X2)
    cluster.kubectl("apply", "-f", CRDS)
    cluster.kubectl("apply", "-k", DEPLOY)
    run_as_deployed(cluster)
    cluster.wait_for(lambda: cluster.submit("train", accelerator="v6e-4"))
    cluster.wait_job("train", "Running")


def test_the_steps_of_the_kind_back_end_that_need_no_docker(private_lab, tmp_path, request):
    """A local control plane with one node labelled as real takes the place of kind's."""
    cluster = private_lab(operator=False, crds=False, kueue=False, jobset=False)
    without_the_labs_roles(cluster)
    cluster.plane.kill("standins")
    cluster.create({"kind": "Node", "metadata": {"name": "real", "labels": {REAL: "true"}}})
    cluster.kubectl("create", "deployment", "coredns", "--image=example.com/dns", "-n", "kube-system")
    plane = kind.KindPlane(LabDir(tmp_path), Options(fleet=parse_fleet({"pools": [V6E_2X2]})))
    request.addfinalizer(plane.stop)
    plane.prepare()
    shutil.copy(cluster.lab.kubeconfig, plane.dir.run / "kind.kubeconfig")
    plane.connect()
    plane.reserve_real_node()
    plane.furnish()

    assert Connection.load(plane.dir.operator_kubeconfig).server == cluster.connection.server
    for name, namespace in (("slicewright", SYSTEM), ("coredns", "kube-system")):
        spec = cluster.get("Deployment", name, namespace)["spec"]["template"]["spec"]
        assert (spec["nodeSelector"], spec["tolerations"]) == ({REAL: "true"}, [{"operator": "Exists"}])
    wait_until(lambda: cluster.find("ServiceAccount", "default", "kube-system"), 60, "a ServiceAccount")
    system = pod("system", nodeName="real")
    cluster.create(system | {"metadata": {"name": "system", "namespace": "kube-system"}})
    cluster.create(pod("simulated", tpus=4))
    cluster.wait_for(lambda: cluster.get("Pod", "simulated")["status"]["phase"] == "Running")
    cleanup.remove_fleet(cluster)
    assert cluster.get("Pod", "system", "kube-system")["status"]["phase"] == "Pending"
    assert [node["metadata"]["name"] for node in cluster.list("Node")] == ["real"]
