"""The schema registry: its settings, its client and its wire format."""
