"""For operators: the command line, the JSON API and the page."""
