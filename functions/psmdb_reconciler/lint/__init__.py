"""Slips in a cluster's spec, annotations and values that belong to no other room."""
