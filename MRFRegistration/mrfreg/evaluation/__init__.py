"""Judging a result: failure checks, metrics, uncertainty, pictures and the report."""
