"""Files in and out. `images`, `structures`, `points` and `transforms` each choose among the formats of their kind."""
