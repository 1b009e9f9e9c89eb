"""What a replay adds: figures against labels, every score, and replays at other settings."""
