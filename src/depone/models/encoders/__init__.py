"""Small local models that embed, rank and mark text, for search and for guided mode."""
