"""Measures how far a row lies from what is known, and learns rows. It never reads the judge."""
