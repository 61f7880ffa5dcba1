"""What a clustering keeps so that it can label new rows, and how that is stored."""
