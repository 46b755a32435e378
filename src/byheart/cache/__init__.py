"""What has been computed, and how to find it again."""
