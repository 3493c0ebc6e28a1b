"""How the rule graders read an answer: what it states, and the words, numbers and dates in that."""
