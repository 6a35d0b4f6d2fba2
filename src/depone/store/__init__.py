"""Where runs are kept: the journal, blackboards, events and artifacts."""
