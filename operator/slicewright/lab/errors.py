"""The one exception that the lab's commands show without a traceback."""


class LabError(Exception):
    """An error that the user can fix. The message says how."""
