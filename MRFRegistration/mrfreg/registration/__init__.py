"""Pairwise registration. `pipeline` has the stages in order."""
