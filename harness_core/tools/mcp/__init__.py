"""The Model Context Protocol: serving our tools to outside agents, and calling the tools of other servers."""
