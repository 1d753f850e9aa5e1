"""What Google knows about the cluster. Importing this is cheap: the client libraries load on first use, in a thread."""

from slicewright.gke.reader import Google

__all__ = ["Google"]
