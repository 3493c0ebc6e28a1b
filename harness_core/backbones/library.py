"""Imports LiteLLM, which takes seconds, offline and tuned for many calls."""

import gc
import logging
import os
from functools import cache
from typing import Any


@cache
def load_litellm() -> Any:
    # Otherwise it downloads its tables, and reads `.env` files from folders that the user did not name.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"

    # The import makes a million objects that live for good; collections would visit them again and again.
    gc.disable()
    import litellm

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()

    litellm.suppress_debug_info = True
    litellm.telemetry = False
    litellm.disable_hf_tokenizer_download = True
    # Its errors reach us as exceptions, and its log lines may quote keys.
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL + 1)
    return litellm
