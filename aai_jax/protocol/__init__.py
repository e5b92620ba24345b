"""What every system shares: channels, splits and metrics."""
