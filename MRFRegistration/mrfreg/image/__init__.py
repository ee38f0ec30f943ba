"""Images and their grids: pyramids, fields of view, intensities, filters and interpolation."""
