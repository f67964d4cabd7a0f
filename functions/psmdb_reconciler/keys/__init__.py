"""The encryption key and the keyfile, without which a member does not start again."""
