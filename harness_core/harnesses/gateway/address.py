"""Where a program finds its gateway."""

from dataclasses import dataclass
from typing import ClassVar

from harness_core.harnesses.gateway.chat import MODEL


@dataclass(frozen=True)
class Address:
    # The base URL for Anthropic's clients.
    url: str
    # The API key for the gateway, which is valid only while this agent works.
    token: str
    # The model name to ask for. Any other name reaches the same backbone.
    model: ClassVar[str] = MODEL

    @property
    def base_url(self) -> str:
        """The base URL for OpenAI's clients."""
        return f"{self.url}/v1"

    @property
    def mcp_url(self) -> str:
        """The URL of our tools, for MCP over streamable HTTP. It holds the token, so it needs no header."""
        return f"{self.url}/mcp/{self.token}"
