"""An index for people without a terminal, and for other programs: a page, an HTTP API and MCP."""
