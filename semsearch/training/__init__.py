"""Adapt an encoder to a user's examples, and prove that it helped."""

from semsearch.training.report.gate import Comparison, comparison_table
