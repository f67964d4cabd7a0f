"""The passwords and keys that backups hold, by generation."""
