"""Avro in Confluent's wire format: a zero byte, a schema's id in four bytes, and the datum."""
