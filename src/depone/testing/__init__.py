"""Test your teams without a real model."""

from depone.testing.scripted import ScriptedModel, call, claim, prompt_text
from depone.testing.server import Cut, Events, Raw, ScriptedServer, Stall

__all__ = ["Cut", "Events", "Raw", "ScriptedModel", "ScriptedServer", "Stall", "call", "claim", "prompt_text"]
