"""Decides about a job's volumes, its scratch disks and its retained disks."""
