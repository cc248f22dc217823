"""Task plans that are observable, durable and steerable by people."""
