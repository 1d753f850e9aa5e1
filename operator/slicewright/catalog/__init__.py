"""Facts about Google's TPU, GPU and CPU machines: what can exist, as opposed to what a cluster has."""

from slicewright.catalog.gpu import mig_slices
from slicewright.catalog.listing import rows
from slicewright.catalog.lookup import accelerators, machine, machines, short_name
from slicewright.catalog.names import identify
from slicewright.catalog.shapes import shape_problem, slice_machines
from slicewright.catalog.tpu import default_shape, pathways_version, single_host_shape

__all__ = [
    "accelerators",
    "default_shape",
    "identify",
    "machine",
    "machines",
    "mig_slices",
    "pathways_version",
    "rows",
    "shape_problem",
    "short_name",
    "single_host_shape",
    "slice_machines",
]
