"""Work out the changes that make an index match its sources."""
