"""Real optimisation, run in a worker. Only `knobs`, `results` and `world` can be imported without torch."""
