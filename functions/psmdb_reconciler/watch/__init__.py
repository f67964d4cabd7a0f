"""Follows the API server, and queues the work that its changes call for."""
