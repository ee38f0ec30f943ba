"""Rigid registration of a CT to radiographs."""
