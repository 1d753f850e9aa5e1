"""The pure part of the commands `plan`, `capacity` and `doctor`."""
