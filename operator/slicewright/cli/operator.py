"""`slicewright operator`."""

import click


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
def operator(
    context: str | None,
    namespace_selector: str,
    gke_cluster: str | None,
    gke_interval: float,
    gke_endpoint: str,
    compute_endpoint: str,
    images: tuple[str, ...],
) -> None:
    """Run the operator, against the current kubeconfig or inside the cluster."""
    import logging

    import uvloop

    from slicewright import app
    from slicewright.adapters.gke import Google
    from slicewright.adapters.kube import ConfigError
    from slicewright.model.cluster import Settings
    from slicewright.model.images import parse_images
    from slicewright.model.selectors import parse_selector

    try:
        settings = Settings(namespaces=parse_selector(namespace_selector), images=parse_images(images))
        google = (
            Google(gke_cluster, gke_endpoint=gke_endpoint, compute_endpoint=compute_endpoint) if gke_cluster else None
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)
    try:
        uvloop.run(app.run(app.Options(context=context, settings=settings, google=google, gke_interval=gke_interval)))
    except ConfigError as error:
        raise click.ClickException(
            f"No cluster to talk to ({error}). Set KUBECONFIG, or try: slicewright lab up"
        ) from None
