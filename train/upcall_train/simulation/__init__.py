"""Simulated calls, confusers and ocean noise."""
