"""Registration as a labelling problem."""
