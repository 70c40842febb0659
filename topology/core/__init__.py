"""Components, tuples, groupings and the graph: the vocabulary that everything else shares."""
