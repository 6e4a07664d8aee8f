"""Work that outlives a request or a process: uploaded files, a queue in the database, and its runner."""
