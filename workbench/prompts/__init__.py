"""The prompt registry: templates, their versions and labels, and the stage that fills one in."""
