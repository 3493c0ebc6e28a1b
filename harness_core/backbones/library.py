"""Imports LiteLLM on first use, since that takes seconds, and sets it up to be offline and quiet."""

import logging
import os
from functools import cache
from typing import Any

from harness_core.garbage import lasting_imports


@cache
def load_litellm() -> Any:
    # Otherwise it downloads its tables, and reads `.env` files from folders that the user did not name.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"

    with lasting_imports():
        import litellm

    litellm.suppress_debug_info = True
    litellm.telemetry = False
    litellm.disable_hf_tokenizer_download = True
    # Its errors reach us as exceptions, and its log lines may quote keys.
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL + 1)
    return litellm
