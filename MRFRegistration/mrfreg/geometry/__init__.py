"""Images, pyramids, sampling and transforms, in LPS millimetres."""
