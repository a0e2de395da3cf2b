"""What an ecologist asks of recordings: buzzes, passes and call events."""
