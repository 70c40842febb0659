"""Parquet files, and Delta and Iceberg tables. Only the spout's and the sinks' own modules may be
imported without pyarrow.
"""
