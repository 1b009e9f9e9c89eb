"""Files and standard input: lines, CSV, and what DuckDB reads."""
