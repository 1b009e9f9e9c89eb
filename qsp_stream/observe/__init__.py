"""Metrics, probes, logs, and the observer that a running monitor reports to."""
