"""A judge model votes on stored replies. Start at `run.py`."""
