"""The engine: agents, teams and the controller that bounds and records them."""
