"""Parquet files, and Delta and Iceberg tables. They import their libraries only when used."""
