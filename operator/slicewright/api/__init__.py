"""The API as users see it, and the formats that Slicewright stores in the cluster."""
