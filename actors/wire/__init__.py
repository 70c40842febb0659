"""How tuples travel: values in batches, batches in signed frames, frames on credited links."""
