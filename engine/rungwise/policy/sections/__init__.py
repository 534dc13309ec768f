"""One module for each group of sections in a policy file."""
