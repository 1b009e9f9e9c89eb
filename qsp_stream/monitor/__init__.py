"""The table of keys, with their alerts, incidents and regimes."""
