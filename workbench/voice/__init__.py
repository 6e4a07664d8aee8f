"""Voice, as a cascade of three models: speech to text, the usual pipeline, and text to speech."""
