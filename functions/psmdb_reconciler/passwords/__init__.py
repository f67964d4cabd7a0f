"""The users Secret, the internal Secret, the logins that they stand for, and the sidecars that read them."""
