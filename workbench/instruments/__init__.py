"""`bench.instruments`: what a lab may read of the running platform, and do to it, beyond sending a prompt."""
