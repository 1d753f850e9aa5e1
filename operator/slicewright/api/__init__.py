"""Defines the API that users see, and the formats that Slicewright stores in the cluster."""
