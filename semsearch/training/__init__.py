"""Adapt an encoder to a user's examples, and prove that it helped."""
