"""Stands in for the parts of desktop Slicer that `slicer-core` lacks. MRML itself is the real thing."""
