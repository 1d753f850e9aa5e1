"""Makes the decisions. Nothing here does I/O or reads a clock, so the operator and the commands can share it."""
