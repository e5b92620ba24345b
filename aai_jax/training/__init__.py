"""The engine, which trains any stage for many members at once."""
