"""Measure models on labelled data."""

from semsearch.evaluation.metrics import Measurement, mean_score, measure, measure_rankings
