"""The stored form of a monitor: snapshots, checkpoints and model files."""
