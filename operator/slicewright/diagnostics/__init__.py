"""Holds the logic of the commands `plan`, `capacity` and `doctor`, without any I/O."""
