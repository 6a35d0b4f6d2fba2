"""Checking a draft against sources. Code splits it and checks quotes and figures, and a model judges the rest."""
