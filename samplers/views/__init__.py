"""Each kind of Result as sentences, tables, charts and JSON, the same for pages, commands and reports."""
