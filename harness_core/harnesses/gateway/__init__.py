"""The gateway: an HTTP server through which an outside agent reaches the backbone and our tools.

It speaks Chat Completions, Responses and Messages, and keeps no conversations. A request supplies messages,
tool definitions and what `demands.py` reads; its model and sampling settings are ignored. Each call goes
through `Episode.ask_model`, and so has the budgets, retries, cap and trace of any other.
"""
