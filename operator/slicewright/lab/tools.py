"""Programs for installing and checking Slicewright, fetched from conda-forge when they are first needed."""

from pathlib import Path

from slicewright.lab.programs import install_conda, version

PACKAGES = {
    "actionlint": "actionlint=1.7.12",
    "helm": "kubernetes-helm=4.2.0",
    "kind": "kubernetes-kind=0.31.0",
    "kubectl": f"kubernetes-client={version('kubernetes')}",
    "prometheus": "prometheus=2.34.0",
}


def tool(name: str) -> Path:
    return install_conda(PACKAGES[name]) / name
