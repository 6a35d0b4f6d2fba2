"""Whether the figures in a claim follow from what it cites.

`reading` finds the figures in a text, with the help of `numerals`, `units`, `dates` and `wording`. `cited` gives those
in a citation their table's scale and labels, and `calculations` adds the calculator's results. `support` then judges
each figure of a claim, using `compare` for its value and `columns` for its place in a table.
"""
