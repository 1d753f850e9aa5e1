"""Keeps the order of waiting jobs, and chooses among a job's placements."""
