"""From prepared pictures to rows of numbers."""
