"""Reads the cluster from Google's APIs. The slow client libraries are imported on first use, in a thread."""

from slicewright.gke.reader import Google

__all__ = ["Google"]
