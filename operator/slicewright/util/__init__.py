"""Helpers for quantities, times, text and merging, which know nothing about Slicewright."""
