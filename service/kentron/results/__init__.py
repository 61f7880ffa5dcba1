"""From an algorithm's labels to the result that the caller gets."""
