"""Everything that runs inside an episode. Nothing here ever sees an answer key."""
