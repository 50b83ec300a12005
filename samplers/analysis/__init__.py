"""The calculations that experiments share."""
