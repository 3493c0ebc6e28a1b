"""OSWorld 2.0, through the user's checkout of it."""
