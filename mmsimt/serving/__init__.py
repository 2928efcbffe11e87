"""The server and its page, and adapters for other toolkits."""
