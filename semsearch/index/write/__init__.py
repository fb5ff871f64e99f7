"""Change an index: embed documents and commit them."""
