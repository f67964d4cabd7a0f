"""Knative Eventing as plain processes, for `make test-knative`."""
