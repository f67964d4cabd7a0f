"""The real product, joined to the model at its outer seams."""
