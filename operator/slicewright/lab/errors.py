"""The one exception that the lab's commands show without a traceback."""


class LabError(Exception):
    """Something a person can put right; the message says how."""
