"""The user's own questions and documents."""
