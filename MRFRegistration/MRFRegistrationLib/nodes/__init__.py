"""MRML nodes to and from the engine's arrays. This is the only place that knows RAS."""
