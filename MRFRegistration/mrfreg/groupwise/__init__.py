"""Jobs on many scans at once. All are built on the loop in `loop`, which registers each scan to their mean."""
