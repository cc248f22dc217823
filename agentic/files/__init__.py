"""Large values: `File`, tables and arrays. Records hold a reference, and the store the bytes."""
