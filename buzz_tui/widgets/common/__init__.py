"""General widgets, which know nothing about Buzz."""
