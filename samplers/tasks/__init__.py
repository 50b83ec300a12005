"""Tasks: prompts with checks on their answers."""
