"""Hints on their way in and out: CloudEvents, sinks and webhooks."""
