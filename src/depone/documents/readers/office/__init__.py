"""Readers for Word documents, slides and workbooks."""
