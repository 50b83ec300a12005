"""Saved experiments: what they hold, where they are kept, and how they travel."""
