"""System design interviews: walkthroughs, a reader's attempts at them, and the feedback."""
