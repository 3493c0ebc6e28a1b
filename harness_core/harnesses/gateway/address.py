"""Where a program finds its gateway."""

from dataclasses import dataclass
from typing import ClassVar

from harness_core.harnesses.gateway.chat import MODEL


@dataclass(frozen=True)
class Address:
    # The base URL for Anthropic's clients.
    url: str
    # Valid for this work alone.
    token: str
    # Any other name is answered by the episode's backbone too.
    model: ClassVar[str] = MODEL

    @property
    def base_url(self) -> str:
        """For OpenAI's clients."""
        return f"{self.url}/v1"

    @property
    def mcp_url(self) -> str:
        """Serves our tools over streamable HTTP. It holds the token, so a client needs no header."""
        return f"{self.url}/mcp/{self.token}"
