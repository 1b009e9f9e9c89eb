"""Turns distances into scores, alerts and incidents. It never reads the model."""
