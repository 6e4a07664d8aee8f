"""OpenAI's Realtime protocol over a WebSocket, on top of the voice cascade."""
