"""How `ParquetSpout` finds, divides and decodes its files."""
