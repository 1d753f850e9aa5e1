"""The fields of a job that make its pods ready to train."""

from slicewright.model.schema import Model


class Training(Model):
    pass
