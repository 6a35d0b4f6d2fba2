"""Small local models that embed and rank text, for search."""
