"""Test your teams without a real model."""

from depone.testing.scripted import ScriptedModel, call, claim, prompt_text

__all__ = ["ScriptedModel", "call", "claim", "prompt_text"]
