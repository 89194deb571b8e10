"""The parts of `paper_tables.py`."""
