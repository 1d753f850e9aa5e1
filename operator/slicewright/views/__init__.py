"""Converts cluster objects into typed values, called views. A view keeps only the fields that decisions need."""
