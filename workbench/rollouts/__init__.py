"""Send some traffic to a new model or prompt: a fixed A/B split, or a canary that decides by itself."""
