"""What a person asks for: diagnose, repair, recover and forget."""
