"""A companion to the Percona Operator for MongoDB."""

__version__ = "0.2.0"
