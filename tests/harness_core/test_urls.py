import pytest

from harness_core.urls import without_own_servers


@pytest.mark.parametrize(
    ("url", "is_hidden"),
    [
        ("https://gpu.lab.example/v1", True),
        ("https://api.openai.com.lab.example/v1", True),
        ("http://8.8.8.8:8000/v1", True),
        ("http://[2600::1]:8000/v1", True),
        ("https://openrouter.ai/api/v1", False),
        ("http://localhost:8000/v1", False),
        ("http://10.0.0.1/v1", False),
        ("http://[::1]/v1", False),
        ("https://$HOST/mcp", False),
    ],
)
def test_only_a_server_that_may_be_the_users_own_is_hidden(url, is_hidden):
    settings = {"voters": [{"base_url": url}]}
    assert without_own_servers(f"At {url}.", settings, "?") == ("At ?." if is_hidden else f"At {url}.")


def test_a_url_that_begins_with_another_is_hidden_whole():
    settings = {"base_url": "https://lab.example", "wiki": {"url": "https://lab.example/a-token/mcp"}}
    assert without_own_servers(settings["wiki"]["url"], settings, "?") == "?"
