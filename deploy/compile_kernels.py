"""Compiles every kernel that `qsp-stream run` may need, so that a container starts at once."""

from qsp_stream.monitor.monitor import compile_kernels

compile_kernels()
