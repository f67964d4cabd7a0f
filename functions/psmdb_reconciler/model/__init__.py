"""What the functions see and return, and the rules for every write. No I/O."""
