"""Turns a job into roles, and the roles into a JobSet."""
