"""The compiled building blocks that know nothing of a model, and the one way to compile them."""
