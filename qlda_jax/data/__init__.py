"""Episodes, tables and splits."""
