"""What a start must satisfy: one file for each rule."""
