"""The checks by which `dedup` tells whether two close texts state the same facts."""
