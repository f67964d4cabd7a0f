"""Objects from files, in place of a live cluster."""
