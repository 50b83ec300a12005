"""The live panels, one a page. Each turns a session into HTML and figures, and answers `on_…` actions."""
