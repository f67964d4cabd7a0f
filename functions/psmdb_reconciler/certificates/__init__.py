"""The members' and the backup agent's certificates: their faults, their issuing, and changes of their CA."""
