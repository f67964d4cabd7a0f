"""Whether backups succeed, and whether the backup agents hold the storage's keys."""
