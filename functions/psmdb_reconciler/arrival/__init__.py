"""Which Secrets a cluster still waits for, who is to supply each, and whether the operator is made to wait too."""
