"""Quantum clustering, for `QuantumClustering` and for the regimes of a key."""
