"""The values that the packages of `core` pass to each other."""
