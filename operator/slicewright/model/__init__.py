"""The API and the values that the other layers pass to each other."""
