"""The `research` step of team files, which is how `depone ask` answers a question."""
