"""From the text that people and programs write to typed values."""
