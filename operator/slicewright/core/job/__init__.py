"""A job's life cycle: its states, its attempts, why they failed, and its status."""
