"""Since when, and by how much, the tools that kept the history were wrong."""
