"""Security rules over agent events, and the loop that improves them."""
