"""A model of everything around the product. It imports nothing of the product's."""
