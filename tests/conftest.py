"""Settings for every test. Nothing here starts a cluster."""

import os

import pytest
from hypothesis import HealthCheck, settings

# Set before google.auth is imported, and inherited by child processes: no test may look for real
# credentials, ask a metadata server, or read the developer's own kubeconfig.
os.environ.update(
    NO_GCE_CHECK="true",
    GCE_METADATA_IP="127.0.0.1:9",
    GCE_METADATA_HOST="127.0.0.1:9",
    CLOUDSDK_CONFIG=os.path.join(os.path.dirname(__file__), "no-gcloud-config"),
    KUBECONFIG=os.devnull,
    no_proxy=",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])),
)
for name in ("GOOGLE_APPLICATION_CREDENTIALS", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
    os.environ.pop(name, None)

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

pytest.register_assert_rewrite("tests.support")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "operator(*args): start the `cluster` fixture's operator with these arguments")
