"""What a user defines: agents, teams, tools, output types and options. Nothing here holds the state of a run."""
