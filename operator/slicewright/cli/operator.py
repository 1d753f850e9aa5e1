"""`slicewright operator`."""

from typing import Any

import click


def _address(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    """Parses an address. A bare port means loopback, `:PORT` every interface, and 0 none, as in controller-runtime."""
    if text is None or text.strip() in ("", "0"):
        return None
    host, colon, port = text.strip().rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise click.BadParameter("give PORT, HOST:PORT, or :PORT for every interface.")
    return host.strip("[]") if colon else "127.0.0.1", int(port)


@click.command()
@click.option("--context", help="The kubeconfig context to use.")
@click.option(
    "--namespace-selector", default="", metavar="SELECTOR", help="Namespaces that may use our queues.  [default: all]"
)
@click.option(
    "--gke-cluster", metavar="PATH", help="projects/P/locations/L/clusters/C, to see pools that have no nodes."
)
@click.option(
    "--gke-interval", type=click.FloatRange(min=0.1), default=60, show_default=True, help="Seconds between reads of it."
)
@click.option("--gke-endpoint", default="", hidden=True)
@click.option("--compute-endpoint", default="", hidden=True)
@click.option(
    "--helper-image", "images", multiple=True, metavar="NAME=IMAGE", help="Replaces an image that we add to pods."
)
@click.option("--leader-elect", is_flag=True, help="Work only while holding the Lease, so that replicas can stand by.")
@click.option(
    "--leader-elect-namespace",
    "lease_namespace",
    default="",
    metavar="NAME",
    help="Where the Lease is.  [default: the pod's namespace, else slicewright-system]",
)
@click.option(
    "--health-probe-bind-address",
    "health_address",
    callback=_address,
    metavar="[HOST]:PORT",
    help="Serve /healthz and /readyz.",
)
@click.option(
    "--metrics-bind-address", "metrics_address", callback=_address, metavar="[HOST]:PORT", help="Serve /metrics."
)
@click.option(
    "--watch-timeout",
    type=click.FloatRange(min=1),
    default=70,
    show_default=True,
    help="Seconds until a silent watch is reopened, and until one that stays down fails /healthz.",
)
@click.option("--log-format", type=click.Choice(["text", "json"], False), default="text", show_default=True)
@click.option("--log-level", type=click.Choice(["info", "warning", "error"], False), default="info", show_default=True)
def operator(
    namespace_selector: str,
    gke_cluster: str | None,
    gke_endpoint: str,
    compute_endpoint: str,
    images: tuple[str, ...],
    log_format: str,
    log_level: str,
    **options: Any,
) -> None:
    """Run the operator, against the current kubeconfig or inside the cluster."""
    import uvloop

    from slicewright.controller import app, logs
    from slicewright.core.model.images import parse_images
    from slicewright.core.model.snapshot import Settings
    from slicewright.gke import Google
    from slicewright.kube.connection import ConfigError
    from slicewright.util.selectors import parse_selector

    try:
        settings = Settings(namespaces=parse_selector(namespace_selector), images=parse_images(images))
        google = (
            Google(gke_cluster, gke_endpoint=gke_endpoint, compute_endpoint=compute_endpoint) if gke_cluster else None
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    logs.configure(log_level.upper(), as_json=log_format == "json")
    try:
        raise SystemExit(uvloop.run(app.run(app.Options(settings=settings, google=google, **options))))
    except ConfigError as error:
        raise click.ClickException(
            f"No cluster to talk to ({error}). Set KUBECONFIG, or try: slicewright lab up"
        ) from None
    except app.CannotListen as error:
        raise click.ClickException(str(error)) from None
