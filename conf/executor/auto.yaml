# Uses Ray for 256 episodes or more, and this process for fewer or for the embedded model.
kind: auto
