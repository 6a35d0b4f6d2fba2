"""Documents as blocks of text, each with its place and its context.

`blocks`, `cells` and `headers` need only the standard library, so the checks import them freely. `readers` turns
files into blocks.
"""
