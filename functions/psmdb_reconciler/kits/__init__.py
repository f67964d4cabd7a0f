"""Recovery kits: all that a cluster needs to come back, in one encrypted file.

format.py is the file. contents.py fills it, and renewal.py keeps one beside each backup. On the way back, choice.py
picks the passwords and keys that a backup needs, and comeback.py and rehearsal.py make the manifests.
"""
