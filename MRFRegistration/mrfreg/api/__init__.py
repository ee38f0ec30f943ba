"""The Python interface. Images are paths or SimpleITK images; points are paths or LPS arrays."""
