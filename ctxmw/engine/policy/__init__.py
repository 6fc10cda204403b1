"""What may be hidden although it would fit, and when hiding it pays."""
