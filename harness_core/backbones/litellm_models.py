"""What a backbone that goes through LiteLLM needs: checks before the run, and the arguments of a call."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING

from harness_core.backbones.catalogue import RATE_KEYS
from harness_core.backbones.library import load_litellm
from harness_core.backbones.wire import Json
from harness_core.errors import BadInput

if TYPE_CHECKING:
    from harness_core.backbones.backbone import Backbone


def check_settings(backbone: Backbone) -> None:
    """Raises `BadInput` if LiteLLM cannot call this model, or would drop or change one of its settings."""
    litellm, name = load_litellm(), backbone.name
    try:
        model, provider, key, _ = litellm.get_llm_provider(backbone.model, api_base=backbone.base_url)
    except litellm.BadRequestError:
        raise BadInput(
            f"LiteLLM cannot tell the provider of '{backbone.model}'. Name it as PROVIDER/MODEL, "
            "or use backbone=openai_compatible with backbone.base_url."
        ) from None
    if provider.startswith("vertex_ai") and not all(map(importlib.util.find_spec, ("google", "google.auth"))):
        raise BadInput(f"Backbone {name} needs the package google-auth. Install it beside harnessgrid.")
    try:
        sent = litellm.get_optional_params(model=model, custom_llm_provider=provider, **backbone.sampling())
    except litellm.BadRequestError as error:
        raise BadInput(
            f"Backbone {name} has a setting that LiteLLM will not send. Remove it, or put it in "
            f"backbone.extra_body to send it as it is. {error.message.partition(' To drop')[0]}"
        ) from None
    effort, wanted = sent.get("reasoning_effort"), backbone.reasoning_effort
    if isinstance(effort, str) and wanted not in (None, effort):
        raise BadInput(f"{backbone.model} has no reasoning effort '{wanted}'. Use '{effort}'.")
    reply_limit = sent.get("max_tokens") or sent.get("maxTokens") or 0
    if reply_limit > (backbone.longest_reply or reply_limit):
        raise BadInput(f"Backbone {name} needs a max_output_tokens of at least {reply_limit}.")
    if not (backbone.api_key_env or key):
        missing = litellm.validate_environment(backbone.model, api_base=backbone.base_url)["missing_keys"]
        if missing and all(variable.endswith("_API_KEY") for variable in missing):
            raise BadInput(f"Backbone {name} needs a key: set {missing[0]}, or put it in .env.")


def call_arguments(backbone: Backbone) -> Json:
    """The arguments of `litellm.acompletion`, apart from the conversation and the connection."""
    arguments = {"model": backbone.model, **backbone.sampling()}
    if backbone.model.startswith("bedrock/") and "claude" in backbone.model and backbone.facts:
        arguments.setdefault("max_tokens", backbone.longest_reply)  # Otherwise Bedrock stops at 4,096 tokens.
    return arguments


def register_unlisted(model: str) -> None:
    """Gives LiteLLM a dummy price, which we never use. Without one, each call wastes milliseconds on it."""
    entry = {"litellm_provider": model.partition("/")[0], "mode": "chat"}
    load_litellm().register_model({model: entry | dict.fromkeys(RATE_KEYS.values(), 1e-9)})
