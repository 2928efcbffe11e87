"""Speech in, speech out, and text in pictures."""
