"""Read the labelled data that training and evaluation take."""
