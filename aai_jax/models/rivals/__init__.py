"""Published systems, written from their descriptions. docs/rivals.md lists where they depart."""
