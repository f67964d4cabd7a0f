"""A stand-in for a Kubernetes node, which runs each container's real command. See docs/contributing/real-pods.md."""
