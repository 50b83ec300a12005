"""Questions about presets, answered as plain data."""
