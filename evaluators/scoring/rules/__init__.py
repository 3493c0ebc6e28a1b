"""How the rule graders parse a reply: its stated answer, and the words, numbers and dates in that answer."""
