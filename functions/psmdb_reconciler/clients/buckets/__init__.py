"""Reads backups from S3, GCS and Azure. answers.py is the way in, and inspection.py follows one backup."""
