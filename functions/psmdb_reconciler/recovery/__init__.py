"""What a restore needs, and how the logins are set again after one."""
