"""The passwords and keys that backups hold, by generation. Whoever replaces a password keeps it here first."""
