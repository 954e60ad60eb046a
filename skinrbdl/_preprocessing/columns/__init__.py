"""Column parsers, one module for each kind of column."""
