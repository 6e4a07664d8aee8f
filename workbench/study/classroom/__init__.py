"""Running the workbench for a room of people."""
