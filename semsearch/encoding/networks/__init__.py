"""Models loaded in torch, and their forward passes. Importing this imports torch."""

from semsearch.encoding.networks.attention import to_device
from semsearch.encoding.networks.loading import has_routes, load_encoder, load_generator
from semsearch.encoding.networks.network import Check, SentenceNetwork, batch_size, reference, without_cudnn
