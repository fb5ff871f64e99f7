"""The model in training, its losses and the training loop. These modules import torch."""
